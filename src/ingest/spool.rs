//! Makes a pipe readable twice, since finding its types may take a second pass.

use std::io::{self, BufReader};
use std::sync::Arc;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::thread;

use super::commit::Staging;
use super::{Input, Origin, Progress, Request, Stage};
use crate::report::{Error, Kind, Result};
use crate::work::CANCEL_CHECK;

pub fn spool(input: &Input, request: &Request, staging: &Staging) -> Result<Input> {
    if input.can_be_read_again()? {
        return Ok(input.clone());
    }
    let file = Arc::new(tempfile::tempfile_in(staging.directory())?);
    let (source, mut copy, (finish, finished)) = (input.clone(), file.clone(), channel());
    // On its own thread, so that a silent pipe cannot hold up cancelling.
    thread::spawn(move || {
        let copied = source
            .open_bytes()
            .and_then(|bytes| Ok(io::copy(&mut BufReader::with_capacity(1 << 20, bytes), &mut copy)?));
        finish.send(copied)
    });
    loop {
        match finished.recv_timeout(CANCEL_CHECK) {
            Ok(copied) => return copied.map(|_| Input { origin: Origin::File(file), ..input.clone() }),
            Err(RecvTimeoutError::Timeout) => request.cancel.check()?,
            Err(RecvTimeoutError::Disconnected) => return Err(Error::new(Kind::Unavailable, "reading stopped early")),
        }
        (request.progress)(Progress { stage: Stage::Receiving, done: file.metadata()?.len(), total: None });
    }
}
