//! Links OpenSSL into a binary that has the Kafka client, so that it needs no more shared libraries than one without.
//!
//! `openssl-sys` never links the system's OpenSSL statically, so the linker is given a folder that has only the archives.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-env-changed=OPENSSL_STATIC");
    if env::var_os("CARGO_FEATURE_KAFKA").is_none() || env::var_os("OPENSSL_STATIC").is_some_and(|value| value == "0") {
        return Ok(());
    }
    let folder = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets it"));
    let compiler = env::var_os("RUSTC_LINKER").unwrap_or("cc".into());
    for name in ["libssl.a", "libcrypto.a"] {
        let found = Command::new(&compiler).arg(format!("-print-file-name={name}")).output()?.stdout;
        let path = PathBuf::from(String::from_utf8_lossy(&found).trim());
        if !path.is_absolute() {
            println!("cargo::warning=there is no {name}, so shipper will need OpenSSL's shared libraries");
            return Ok(());
        }
        fs::copy(&path, folder.join(name))?;
        println!("cargo::rerun-if-changed={}", path.display());
    }
    println!("cargo::rustc-link-search=native={}", folder.display());
    Ok(())
}
