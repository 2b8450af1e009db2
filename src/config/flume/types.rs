//! From the `type` of a component to its translation.

use super::component::Component;
use super::lacking;
use super::native::Found;
use crate::config::suggest;

const PACKAGE: &str = "org.apache.flume.";

pub struct Type {
    /// Empty if Flume has none.
    pub alias: &'static str,
    /// Without `org.apache.flume.`.
    pub class: &'static str,
    /// Sets the native `type` and all other keys.
    pub translate: fn(&Component),
}

/// Whether `written` is this alias, in any letter case, or this class.
pub fn is_named(written: &str, alias: &str, class: &str) -> bool {
    written.eq_ignore_ascii_case(alias) || written.strip_prefix(PACKAGE) == Some(class)
}

impl Component {
    /// Runs the translation that the key `type` names. `role` is a word such as "source" or "interceptor".
    pub fn translate(&self, role: &str, types: &[Type]) {
        let Some(written) = self.required("type") else { return self.skip_rest() };
        match types.iter().find(|kind| is_named(&written, kind.alias, kind.class)) {
            Some(kind) => (kind.translate)(self),
            None => {
                let name = |kind: &Type| match kind.alias {
                    "" => format!("{PACKAGE}{}", kind.class),
                    alias => alias.to_owned(),
                };
                let names: Vec<_> = types.iter().map(name).collect();
                let by_class = types.iter().position(|kind| simple_name(kind.class) == simple_name(&written));
                let names: Vec<_> = names.iter().map(String::as_str).collect();
                self.refuse(role, &written, &names, by_class.map(|index| names[index]));
                self.skip_rest();
            }
        }
    }

    /// Reports a class or an alias that shipper does not have, and what to use instead. `role` is a word such as
    /// "serializer", and `known` are those that shipper has.
    pub fn refuse_class(&self, role: &str, written: &Found, known: &[&str]) {
        self.refuse(role, written, known, None);
    }

    fn refuse(&self, role: &str, written: &Found, known: &[&str], namesake: Option<&str>) {
        let name = &written.value;
        let choices = || match namesake {
            Some(namesake) => format!("if the built-in {role} of that name will do, write {namesake}"),
            None => suggest::help(name, known, &format!("{role}s that shipper has")),
        };
        let (message, help) = if let Some(advice) = lacking::built_in(role, name) {
            (format!("shipper does not have Flume's {role} {name}"), advice.to_owned())
        } else if name.contains(['.', '$']) && !name.contains(char::is_whitespace) {
            let help = lacking::in_place_of_java(role).filter(|_| namesake.is_none());
            (
                format!("the {role} {name} is a Java class, and shipper runs no Java"),
                help.map_or_else(choices, Into::into),
            )
        } else {
            (format!("unknown {role} type {name:?}"), choices())
        };
        self.error(&written.span, message, help);
    }
}

/// A class's name without its package, its builder and its letter case.
fn simple_name(class: &str) -> String {
    let class = class.trim_end_matches("$Builder").trim_end_matches(".Builder");
    class.rsplit('.').next().unwrap_or(class).to_lowercase()
}
