//! What the system says about itself. It is the same on every real machine.

use std::cell::RefCell;
use std::fmt::Write;
use std::path::Path;

use super::descriptor::Object;
use super::{Result, Thread};
use crate::Computer;

const MEMORY_BYTES: u64 = 16 << 30;
const OPEN_FILES: u64 = 1 << 20;
const STACK_BYTES: u64 = 8 << 20;
const UTSNAME_FIELD_LEN: usize = 65;
const LONGEST_RANDOM: u64 = 1 << 20;

impl<C: Computer> Thread<C> {
    /// `/proc/cpuinfo` is missing on purpose: with it, Valkey would read the processor's own clock.
    pub(super) fn system_file(&self, path: &Path) -> Option<Object<C>> {
        let text = match path.to_str()? {
            "/dev/null" => return Some(Object::Null),
            "/dev/urandom" | "/dev/random" => return Some(Object::Random),
            "/etc/hosts" => {
                let hosts = self.kernel.computer.hosts();
                hosts.iter().fold(String::new(), |mut text, (name, address)| {
                    let _ = writeln!(text, "{address} {name}");
                    text
                })
            }
            "/etc/nsswitch.conf" => "hosts: files\n".to_owned(),
            "/proc/sys/net/core/somaxconn" => "4096\n".to_owned(),
            "/proc/sys/vm/overcommit_memory" => "1\n".to_owned(),
            "/sys/devices/system/cpu/online" | "/sys/devices/system/cpu/possible" => {
                "0\n".to_owned()
            }
            _ => return None,
        };
        Some(Object::Text(RefCell::new(text.into_bytes().into())))
    }

    pub(super) fn random_bytes(&self, len: usize) -> Vec<u8> {
        let mut bytes = vec![0; len];
        self.kernel.entropy.borrow_mut().fill(&mut bytes);
        bytes
    }

    pub(super) fn get_random(&self, address: u64, len: u64) -> Result {
        let bytes = self.random_bytes(len.min(LONGEST_RANDOM) as usize);
        self.write_memory(address, &bytes).map(|()| bytes.len() as i64)
    }

    pub(super) fn name_system(&self, address: u64) -> Result {
        let fields = ["Linux", "simulated", "6.5.0", "1", "x86_64", ""];
        let padded = fields.map(|field| format!("{field:\0<UTSNAME_FIELD_LEN$}"));
        self.write_memory(address, padded.concat().as_bytes()).map(|()| 0)
    }

    pub(super) fn describe_system(&self, address: u64) -> Result {
        let mut words = [0; size_of::<libc::sysinfo>() / 8];
        // These are the total memory, the free memory and their unit.
        (words[4], words[5], words[13]) = (MEMORY_BYTES, MEMORY_BYTES, 1);
        self.write_words(address, &words)
    }

    pub(super) fn get_limit(&self, resource: u64, address: u64) -> Result {
        let limit = match resource as _ {
            libc::RLIMIT_NOFILE => OPEN_FILES,
            libc::RLIMIT_STACK => STACK_BYTES,
            _ => libc::RLIM_INFINITY,
        };
        self.write_words(address, &[limit, limit])
    }
}
