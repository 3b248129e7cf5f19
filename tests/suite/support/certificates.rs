//! An authority, and a certificate for 127.0.0.1 that it has signed. Needs openssl.

use super::*;

pub struct Certificates {
    pub authority: File,
    pub certificate: File,
    pub key: File,
}

impl Certificates {
    pub fn new() -> Self {
        let (authority_key, made) =
            (File::new(""), Self { authority: File::new(""), certificate: File::new(""), key: File::new("") });
        let request = |key: &File, out: &File, name: &str| {
            let mut command = Command::new("openssl");
            command.args("req -x509 -nodes -days 2 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1".split(' '));
            command.args(["-subj", &format!("/CN={name}"), "-keyout", &key.path, "-out", &out.path]);
            command
        };
        printed(&mut request(&authority_key, &made.authority, &fresh()), "");
        let leaf = "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE";
        printed(
            request(&made.key, &made.certificate, "retryd")
                .args(["-CA", &made.authority.path, "-CAkey", &authority_key.path])
                .args(leaf.split(' ')),
            "",
        );
        made
    }

    /// Takes another's certificate and key, as a rotation does.
    pub fn rotate_to(&self, other: &Self) {
        self.certificate.replace(std::fs::read(&other.certificate.path).unwrap());
        self.key.replace(std::fs::read(&other.key.path).unwrap());
    }
}
