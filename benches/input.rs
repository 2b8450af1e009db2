//! Input files, and the check that the same lines came out.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, BufWriter, Read, Write};
use std::path::{Path, PathBuf};

use fastrand::Rng;
use tempfile::TempDir;

pub struct Input {
    pub files: Vec<PathBuf>,
    pub digest: Digest,
    dir: TempDir,
}

/// Equal for the same lines in any order. Lines are unique, so a repeat cannot hide a loss.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Digest {
    pub lines: u64,
    pub bytes: u64,
    sum_of_hashes: u64,
}

impl Input {
    /// Spreads `lines` lines evenly over `files` files. `fill` gives each its text, the same in every run.
    pub fn write(dir: TempDir, lines: u64, files: u64, mut fill: impl FnMut(u64, &mut Rng, &mut Vec<u8>)) -> Self {
        let mut input = Self { files: Vec::new(), digest: Digest::default(), dir };
        let (mut random, mut line) = (Rng::with_seed(1), Vec::new());
        for file in 0..files {
            let path = input.dir.path().join(format!("app-{file:05}.log"));
            let mut writer = BufWriter::with_capacity(1 << 16, File::create(&path).unwrap());
            for number in lines * file / files..lines * (file + 1) / files {
                line.clear();
                fill(number, &mut random, &mut line);
                line.push(b'\n');
                input.digest.add_line(&line);
                writer.write_all(&line).unwrap();
            }
            writer.flush().unwrap();
            input.files.push(path);
        }
        input
    }

    pub fn glob(&self) -> String {
        format!("{}/*.log", self.dir.path().display())
    }
}

impl Digest {
    pub fn of_folder(folder: &Path) -> Self {
        let mut digest = Self::default();
        files_below(folder).iter().for_each(|path| digest.add(File::open(path).unwrap()));
        digest
    }

    pub fn add(&mut self, text: impl Read) {
        let (mut reader, mut line) = (BufReader::with_capacity(1 << 16, text), Vec::new());
        while reader.read_until(b'\n', &mut line).unwrap() > 0 {
            self.add_line(&line);
            line.clear();
        }
    }

    pub fn add_line(&mut self, line: &[u8]) {
        self.lines += 1;
        self.bytes += line.len() as u64;
        self.sum_of_hashes = self.sum_of_hashes.wrapping_add(xxhash_rust::xxh3::xxh3_64(line));
    }

    #[track_caller]
    pub fn assert_same(self, written: Self) {
        assert_eq!(self, written, "the lines delivered (left) are not those written (right)");
    }
}

pub fn files_below(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    paths.flat_map(|path| if path.is_dir() { files_below(&path) } else { vec![path] }).collect()
}

pub fn bytes_below(folder: &Path) -> u64 {
    files_below(folder).iter().filter_map(|path| path.metadata().ok()).map(|metadata| metadata.len()).sum()
}
