//! A command that goes on running while a test talks to it.

use std::fs::File;
use std::io::{ErrorKind, Read, Write};
use std::os::fd::OwnedFd;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::{ioctl_fionbio, retry_on_intr};
use rustix::process::Signal;

use super::{Finished, LONG_WAIT, interrupt, usual_wait, wait_up_to};

pub struct Running {
    child: Child,
    /// Standard output, standard error, and both as they arrived.
    said: Arc<Mutex<[Vec<u8>; 3]>>,
    reader: Option<JoinHandle<()>>,
    seen: [usize; 3],
    limit: Duration,
}

impl Running {
    pub fn start(command: &mut Command) -> Self {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let said = Arc::<Mutex<[Vec<u8>; 3]>>::default();
        let pipes: [OwnedFd; 2] = [child.stdout.take().unwrap().into(), child.stderr.take().unwrap().into()];
        let filled = said.clone();
        let reader = Some(std::thread::spawn(move || read_both(pipes.map(File::from), &filled)));
        Self { child, said, reader, seen: [0; 3], limit: usual_wait() }
    }

    /// Allows for a command that builds a project before it answers.
    pub fn building(mut self) -> Self {
        self.limit = LONG_WAIT;
        self
    }

    #[allow(dead_code, reason = "the benchmark uses it")]
    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn said(&self) -> String {
        String::from_utf8_lossy(&self.said.lock().unwrap()[2]).into_owned()
    }

    /// Waits until each of `parts` has been said since the last wait. Returns all that was.
    #[track_caller]
    pub fn wait_for(&mut self, parts: &[&str]) -> String {
        let (mut new, mut seen) = (<[String; 3]>::default(), self.seen);
        wait_up_to(self.limit, &format!("it says {parts:?}"), || {
            let has_ended = self.reader.as_ref().is_none_or(JoinHandle::is_finished);
            let said = self.said.lock().unwrap().clone();
            new = [0, 1, 2].map(|stream| String::from_utf8_lossy(&said[stream][self.seen[stream]..]).into_owned());
            seen = said.map(|stream| stream.len());
            // One stream's line may arrive between two of the other's.
            let found = parts.iter().all(|part| new.iter().any(|stream| stream.contains(part)));
            assert!(found || !has_ended, "it ended without saying {parts:?}:\n{}", self.said());
            found
        });
        self.seen = seen;
        new[2].clone()
    }

    pub fn send(&mut self, line: &str) -> &mut Self {
        writeln!(self.child.stdin.as_ref().unwrap(), "{line}").unwrap();
        self
    }

    pub fn type_keys(&mut self, keys: &str) -> &mut Self {
        self.child.stdin.as_ref().unwrap().write_all(keys.as_bytes()).unwrap();
        self
    }

    pub fn signal(&mut self, signal: Signal) -> &mut Self {
        interrupt(&self.child, signal);
        self
    }

    /// Closes its input and waits for it to end.
    pub fn end(&mut self) -> Finished {
        let code = self.child.wait().unwrap().code();
        if let Some(reader) = self.reader.take() {
            reader.join().unwrap();
        }
        let [stdout, stderr, _] =
            self.said.lock().unwrap().clone().map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        Finished { code, stdout, stderr }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            eprintln!("The running command had said:\n{}", self.said());
        }
    }
}

/// Holds the lock until both pipes are empty, so that a test which sees a line also sees all that was written before it.
fn read_both(pipes: [File; 2], said: &Mutex<[Vec<u8>; 3]>) {
    pipes.iter().for_each(|pipe| ioctl_fionbio(pipe, true).unwrap());
    let mut open = Vec::from_iter(pipes.iter().enumerate());
    while !open.is_empty() {
        let mut watched = Vec::from_iter(open.iter().map(|(_, pipe)| PollFd::new(pipe, PollFlags::IN)));
        retry_on_intr(|| poll(&mut watched, None)).unwrap();
        let mut said = said.lock().unwrap();
        loop {
            let before = said[2].len();
            open.retain_mut(|(stream, pipe)| {
                let mut bytes = Vec::new();
                let is_open = pipe.read_to_end(&mut bytes).is_err_and(|error| error.kind() == ErrorKind::WouldBlock);
                said[*stream].extend(&bytes);
                said[2].extend(bytes);
                is_open
            });
            if said[2].len() == before {
                break;
            }
        }
    }
}
