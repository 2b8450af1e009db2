//! A real terminal for a command: a tmux server of the test's own.

use std::process::Command;

use super::agent::Scratch;
use super::wait_until;

/// Dropping it ends the server and the command.
pub struct Terminal {
    /// Short, since it holds the server's socket.
    dir: tempfile::TempDir,
}

impl Terminal {
    /// Runs `shipper` in the scratch folder. When that ends, the screen says `exit code N` and stays.
    pub fn run(scratch: &Scratch, (columns, lines): (u16, u16), args: &[&str]) -> Self {
        let terminal = Self { dir: tempfile::tempdir().unwrap() };
        let (socket, columns, lines) = (terminal.socket(), columns.to_string(), lines.to_string());
        let tmux = ["tmux", "-u", "-f", "/dev/null", "-S", &socket, "new-session", "-d", "-x", &columns, "-y", &lines];
        let shell = ["sh", "-c", "\"$@\"; echo \"exit code $?\"; exec cat", "sh"];
        let status = scratch.command_under(&[&tmux[..], &shell].concat(), args).status();
        assert!(status.expect("this test needs tmux").success());
        terminal
    }

    fn socket(&self) -> String {
        self.dir.path().join("tmux").to_str().unwrap().to_owned()
    }

    fn tmux(&self, args: &[&str]) -> String {
        let output = Command::new("tmux").args(["-u", "-S", &self.socket()]).args(args).output().unwrap();
        String::from_utf8_lossy(&output.stdout).into_owned()
    }

    pub fn screen(&self) -> String {
        self.tmux(&["capture-pane", "-p"])
    }

    /// The screen, once it shows all of `texts`.
    #[track_caller]
    pub fn wait_for(&self, texts: &[&str]) -> String {
        let mut screen = String::new();
        wait_until(&format!("the screen shows {texts:?}"), || {
            screen = self.screen();
            texts.iter().all(|text| screen.contains(text))
        });
        screen
    }

    pub fn press(&self, keys: &[&str]) {
        self.tmux(&[&["send-keys"], keys].concat());
    }

    pub fn resize(&self, columns: u16, lines: u16) {
        self.tmux(&["resize-window", "-x", &columns.to_string(), "-y", &lines.to_string()]);
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("--- the screen ---\n{}", self.screen());
        }
        self.tmux(&["kill-server"]);
    }
}
