//! A source's interceptors.

use super::component::Component;

pub fn translate(source: &Component) {
    for name in source.words("interceptors") {
        source.part(&format!("interceptors.{}", *name), &name.span).translate("interceptor", &[]);
    }
}
