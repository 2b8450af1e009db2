//! What went wrong, in an operator's words.

use serde::Deserialize;

/// How much of a server's own message is shown.
const MAX_QUOTED_CHARS: usize = 400;

#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub kind: ErrorKind,
    message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// There is no such file.
    NotFound,
    /// HDFS cannot append to this file, although it may well take whole files.
    CannotAppend,
    /// The call is over for another reason. It may have done a part of its work.
    Failed,
    /// No reply came, so the call may still be running, or be yet to begin.
    Unanswered,
}

/// Text in an exception's name or message, with its kind and its meaning. The first match counts.
/// Statuses tell nothing: nearly every exception is a 403, and one often wraps another.
const KNOWN: &[(&str, ErrorKind, &str)] = &[
    ("SafeModeException", ErrorKind::Failed, "HDFS is in safe mode"),
    ("is in safe mode", ErrorKind::Failed, "HDFS is in safe mode"),
    ("DSQuotaExceededException", ErrorKind::Failed, "the HDFS space quota is used up"),
    ("The DiskSpace quota", ErrorKind::Failed, "the HDFS space quota is used up"),
    ("NSQuotaExceededException", ErrorKind::Failed, "the HDFS quota of names is used up"),
    ("ParentNotDirectoryException", ErrorKind::Failed, "a part of the path is a file, not a folder"),
    ("is not a directory", ErrorKind::Failed, "a part of the path is a file, not a folder"),
    ("AccessControlException", ErrorKind::Failed, "HDFS denies access; check `user` and the folder's permissions"),
    ("StandbyException", ErrorKind::Failed, "this NameNode is the standby; name the active one in `path`"),
    ("RetriableException", ErrorKind::Failed, "the NameNode is not ready"),
    ("Failed to find datanode", ErrorKind::Failed, "HDFS has no live DataNode"),
    ("could only be", ErrorKind::Failed, "HDFS has no live DataNode with room"),
    ("replace a bad datanode", ErrorKind::CannotAppend, "there are fewer DataNodes than replicas"),
    ("append to EC file", ErrorKind::CannotAppend, "the folder is erasure-coded"),
    ("FileNotFoundException", ErrorKind::NotFound, "the file is gone"),
];

/// Text in the cause of a failed connection, with the likely cure.
const ADVICE: &[(&str, &str)] = &[
    ("UnknownIssuer", "; if the cluster has its own CA, set `ca_file`"),
    ("corrupt message", "; if it has no TLS, use webhdfs://"),
    ("invalid HTTP", "; if it has TLS, use swebhdfs://"),
];

#[derive(Deserialize)]
struct Failure {
    #[serde(rename = "RemoteException")]
    remote: RemoteException,
}

#[derive(Deserialize)]
struct RemoteException {
    exception: String,
    message: Option<String>,
}

impl Error {
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }

    /// Explains a reply of `server` that is not a success.
    pub(super) fn from_reply(server: &str, status: reqwest::StatusCode, body: &[u8]) -> Self {
        if let Ok(Failure { remote }) = serde_json::from_slice(body) {
            let said = format!("{}: {}", remote.exception, remote.message.unwrap_or_default());
            let known = KNOWN.iter().find(|(sign, ..)| said.contains(sign));
            let (kind, meaning) =
                known.map_or((ErrorKind::Failed, "HDFS failed"), |&(_, kind, meaning)| (kind, meaning));
            return Self::new(kind, format!("{meaning} ({})", first_line(&said)));
        }
        let message = if String::from_utf8_lossy(body).contains("Hadoop IPC port") {
            format!(
                "{server} is Hadoop's RPC port. WebHDFS is on the NameNode's HTTP port, \
                 dfs.namenode.http-address: usually 9870, or 50070 on Hadoop 2"
            )
        } else if status == reqwest::StatusCode::UNAUTHORIZED {
            format!("{server} demands authentication, such as Kerberos, and shipper can only name a `user`")
        } else {
            format!("{server} answered \"{status}\", and not as WebHDFS does; check the host and the port")
        };
        Self::new(ErrorKind::Failed, message)
    }

    /// Explains a request to `server` that got no whole reply. Its URL, which may hold a token, is left out.
    pub(super) fn from_request(server: &str, error: reqwest::Error) -> Self {
        let connecting = error.is_connect();
        let cause = anyhow::Error::new(error.without_url()).root_cause().to_string();
        let advice = ADVICE.iter().find(|(sign, _)| cause.contains(sign)).map_or("", |(_, advice)| advice);
        let (kind, action) = match connecting {
            true => (ErrorKind::Failed, "cannot connect to"),
            false => (ErrorKind::Unanswered, "got no answer from"),
        };
        Self::new(kind, format!("{action} {server}: {cause}{advice}"))
    }
}

/// Leaves out the Java stack trace, and anything that a terminal would act on.
fn first_line(text: &str) -> String {
    let line = text.lines().next().unwrap_or_default().trim_end();
    line.chars().take(MAX_QUOTED_CHARS).map(|char| if char.is_control() { ' ' } else { char }).collect()
}

#[cfg(test)]
mod tests {
    use reqwest::StatusCode;

    use super::*;

    #[test]
    fn finds_an_exception_that_another_wraps() {
        let body = br#"{"RemoteException":{"exception":"SecurityException","message":"Failed: StandbyException\u001b\n\tat x"}}"#;
        let error = Error::from_reply("nn:9870", StatusCode::FORBIDDEN, body);
        assert_eq!(error.kind, ErrorKind::Failed);
        assert!(error.to_string().ends_with("in `path` (SecurityException: Failed: StandbyException )"), "{error}");
    }

    #[test]
    fn a_404_of_another_server_is_not_a_missing_file() {
        let error = Error::from_reply("nn:80", StatusCode::NOT_FOUND, b"<html>Not Found</html>");
        assert_eq!(error.kind, ErrorKind::Failed);
    }
}
