//! A glob that stands in for a regex of file names, where only globs can be compared.

use super::Regex;
use super::tree::Node;

impl Regex {
    /// A glob that matches at least the names that this matches as a whole.
    pub fn covering_glob(&self) -> String {
        let mut glob = String::new();
        append(&self.0.tree, &mut glob);
        if glob.is_empty() { "*".into() } else { glob }
    }
}

fn append(node: &Node, glob: &mut String) {
    match node {
        Node::Set(set)
            if let [only] = set.ranges()
                && only.len() == 1
                && only.start() != '\\' =>
        {
            *glob += &globset::escape(&only.start().to_string());
        }
        Node::Sequence(nodes) => nodes.iter().for_each(|node| append(node, glob)),
        Node::Group(_, node) | Node::Atomic(node) => append(node, glob),
        Node::Anchor(_) | Node::LookAround(..) => {}
        _ if glob.ends_with('*') => {}
        _ => glob.push('*'),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_what_is_fixed() {
        for (regex, glob) in [(r"^app-\d+.*\.log$", "app-*.log"), (r"(?!x)(a)[*](b|c)", "a[*]*"), ("a|b", "*")] {
            assert_eq!(Regex::whole(regex).unwrap().covering_glob(), glob);
        }
    }
}
