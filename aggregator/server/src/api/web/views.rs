//! The URLs of the dashboard's views. Each serves the same page.

pub const VIEWS: [&str; 8] =
    ["/", "/hosts/{name}", "/runs", "/runs/{id}", "/alerts", "/sharing", "/usage", "/status"];

pub fn is_view(path: &str) -> bool {
    VIEWS.iter().any(|view| match view.split_once('{') {
        Some((start, _)) => {
            path.strip_prefix(start).is_some_and(|name| !name.is_empty() && !name.contains('/'))
        }
        None => path == *view,
    })
}
