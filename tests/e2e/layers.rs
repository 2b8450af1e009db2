//! Imports follow the table in docs/architecture.md.

use std::collections::HashMap;
use std::fs;
use std::path::Path;

use crate::support::agent::Scratch;

#[test]
fn imports_point_one_way() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let page = fs::read_to_string(root.join("docs/architecture.md")).unwrap();
    let table = page.split("## Modules").nth(1).unwrap().split("\n## ").next().unwrap();
    let rows = table.lines().filter_map(|line| line.strip_prefix("| `")?.split('|').next());
    let depths: HashMap<&str, usize> = rows
        .enumerate()
        .flat_map(|(depth, names)| names.split(',').map(move |name| (name.trim_matches([' ', '`']), depth)))
        .collect();

    let import = regex::Regex::new(r"\bcrate::(\w+)").unwrap();
    let mut upward = Vec::new();
    for path in Scratch::new().files(root.join("src").to_str().unwrap()) {
        let relative = path.strip_prefix(root.join("src")).unwrap();
        let module = relative.iter().next().unwrap().to_str().unwrap().trim_end_matches(".rs");
        if module == "lib" || module == "main" {
            continue;
        }
        let depth = depths.get(module).unwrap_or_else(|| panic!("{module} is not in the table"));
        for found in import.captures_iter(&fs::read_to_string(&path).unwrap()) {
            if found[1] != *module && depths[&found[1]] <= *depth {
                upward.push(format!("{} uses {}", relative.display(), &found[1]));
            }
        }
    }
    assert_eq!(upward, [""; 0]);
}
