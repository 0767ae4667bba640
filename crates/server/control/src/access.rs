//! Who may call the control plane.

use std::io;

use lastwrite_config::Config;
use subtle::ConstantTimeEq;
use tonic::Status;
use tonic::codegen::http::HeaderMap;
use tonic::codegen::http::header::AUTHORIZATION;

#[derive(Clone)]
pub(crate) struct Access {
    token: Option<String>,
}

impl Access {
    /// Refuses settings that would let other machines in without a token.
    pub(crate) fn new(config: &Config) -> io::Result<Self> {
        let address = config.control_bind;
        match &config.control_token {
            None if !address.to_canonical().is_loopback() => Err(io::Error::other(format!(
                "control-bind {address} would open the control plane to other machines. \
                 Set control-token, or bind a loopback address."
            ))),
            Some(token) if !token.bytes().all(|byte| byte.is_ascii_graphic()) => {
                Err(io::Error::other(
                    "control-token must fit in an HTTP header. Use printable ASCII without spaces.",
                ))
            }
            token => Ok(Self { token: token.clone() }),
        }
    }

    pub(crate) fn check(&self, headers: &HeaderMap) -> Result<(), Status> {
        let Some(token) = &self.token else { return Ok(()) };
        let header = headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok());
        match header.and_then(|header| header.split_once(' ')) {
            Some((scheme, given))
                if scheme.eq_ignore_ascii_case("bearer")
                    && given.as_bytes().ct_eq(token.as_bytes()).into() =>
            {
                Ok(())
            }
            _ => Err(Status::unauthenticated(
                "send the server's control-token in the header 'authorization: Bearer TOKEN'",
            )),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn access(bind: &str, token: &str) -> io::Result<Access> {
        let mut config = Config::default();
        config.set_line("control-bind", bind).unwrap();
        config.set_line("control-token", token).unwrap();
        Access::new(&config)
    }

    #[test]
    fn only_loopback_goes_without_a_token() {
        for bind in ["127.0.0.1", "127.8.0.3", "::1", "::ffff:127.0.0.1"] {
            assert!(access(bind, "").is_ok(), "{bind}");
        }
        for bind in ["0.0.0.0", "::", "192.0.2.1", "::ffff:192.0.2.1"] {
            assert!(access(bind, "").is_err() && access(bind, "secret").is_ok(), "{bind}");
        }
    }

    #[test]
    fn a_token_that_no_client_could_send_is_refused_without_being_shown() {
        for token in ["two words", "sécret"] {
            assert!(!access("127.0.0.1", token).err().unwrap().to_string().contains(token));
        }
    }

    #[test]
    fn the_whole_token_must_follow_the_scheme() {
        let access = access("127.0.0.1", "secret").unwrap();
        let admits = |header: &str| {
            access.check(&HeaderMap::from_iter([(AUTHORIZATION, header.parse().unwrap())])).is_ok()
        };
        assert!(admits("Bearer secret") && admits("bearer secret"));
        for header in ["secret", "Basic secret", "Bearer ", "Bearer secre", "Bearer secrets"] {
            assert!(!admits(header), "{header}");
        }
    }
}
