//! A quick look at the files of a test cluster, through WebHDFS and without the product's client.

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::Method;
use reqwest::blocking::{RequestBuilder, Response};
use serde_json::Value;

use super::cluster::{Cluster, SUPERUSER};

impl Cluster {
    /// `operation` is the value of `op`, with any further parameters.
    fn request(&self, method: Method, path: &str, operation: &str) -> RequestBuilder {
        let segments: Vec<_> =
            path.split('/').map(|name| utf8_percent_encode(name, NON_ALPHANUMERIC).to_string()).collect();
        let url = format!("{}/webhdfs/v1{}?op={operation}&user.name={SUPERUSER}", self.http_url(), segments.join("/"));
        self.http.request(method, url).headers(self.session())
    }

    /// A `PUT` that must succeed, such as `MKDIRS&permission=777`.
    #[track_caller]
    pub fn put(&self, path: &str, operation: &str) {
        self.request(Method::PUT, path, operation).send().unwrap().error_for_status().unwrap();
    }

    #[track_caller]
    pub fn delete(&self, path: &str) {
        self.request(Method::DELETE, path, "DELETE&recursive=true").send().unwrap().error_for_status().unwrap();
    }

    /// Creates or replaces a file.
    pub fn write(&self, path: &str, content: &[u8]) -> reqwest::Result<()> {
        let request = self.request(Method::PUT, path, "CREATE&overwrite=true").body(content.to_vec());
        request.send().and_then(Response::error_for_status).map(drop)
    }

    pub(super) fn takes_writes(&self) -> bool {
        let works = self.write("/.probe", b"x").is_ok() && self.read("/.probe").is_some_and(|content| content == b"x");
        works && self.request(Method::DELETE, "/.probe", "DELETE").send().is_ok()
    }

    /// The content of a file, if it can be read at this moment.
    pub fn read(&self, path: &str) -> Option<Vec<u8>> {
        let response = self.request(Method::GET, path, "OPEN").send().and_then(Response::error_for_status);
        response.and_then(Response::bytes).ok().map(Vec::from)
    }

    /// Whether no writer holds the file.
    pub fn is_closed(&self, path: &str) -> bool {
        let reply = self.request(Method::GET, path, "GET_BLOCK_LOCATIONS").send().unwrap();
        let reply: Value = serde_json::from_reader(reply.error_for_status().unwrap()).unwrap();
        !reply["LocatedBlocks"]["isUnderConstruction"].as_bool().unwrap()
    }

    /// The path and the `FileStatus` of each file below a folder, hidden ones too, ordered by path.
    pub fn statuses(&self, folder: &str) -> Vec<(String, Value)> {
        let reply = self.request(Method::GET, folder, "LISTSTATUS").send().unwrap();
        if reply.status() == 404 {
            return Vec::new();
        }
        let listing: Value = serde_json::from_reader(reply.error_for_status().unwrap()).unwrap();
        let expand = |status: &Value| {
            let path = format!("{}/{}", folder.trim_end_matches('/'), status["pathSuffix"].as_str().unwrap());
            if status["type"] == "DIRECTORY" { self.statuses(&path) } else { vec![(path, status.clone())] }
        };
        listing["FileStatuses"]["FileStatus"].as_array().unwrap().iter().flat_map(expand).collect()
    }

    pub fn files(&self, folder: &str) -> Vec<String> {
        self.statuses(folder).into_iter().map(|(path, _)| path).collect()
    }
}
