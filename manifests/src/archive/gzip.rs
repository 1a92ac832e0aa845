//! Parallel gzip whose output does not depend on the number of threads or the sizes of writes.
//!
//! The input is cut into fixed blocks. Each is deflated on its own, primed with the bytes before
//! it and flushed to a byte boundary, so that the pieces join into one ordinary gzip member.

use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::{panic, thread};

use flate2::{Compress, Compression, Crc, FlushCompress};

const BLOCK: usize = 1 << 20;
const WINDOW: usize = 32 << 10;
const MOST_THREADS: usize = 16;
/// Deflate, with no name, no time and an unknown operating system.
const HEADER: [u8; 10] = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 255];
/// An empty deflate block that is marked as the last.
const LAST_BLOCK: [u8; 2] = [3, 0];

pub(super) struct GzipWriter<W> {
    out: W,
    /// How many bytes are gathered before they are compressed: one block for each thread.
    batch: usize,
    /// The end of what was already compressed, `primed` bytes long, and then what was not.
    buffer: Vec<u8>,
    primed: usize,
    crc: Crc,
    started: bool,
}

impl<W: Write> GzipWriter<W> {
    pub(super) fn new(out: W, threads: NonZeroUsize) -> Self {
        let batch = threads.get().min(MOST_THREADS) * BLOCK;
        Self { out, batch, buffer: Vec::new(), primed: 0, crc: Crc::new(), started: false }
    }

    pub(super) fn finish(mut self) -> io::Result<W> {
        self.compress()?;
        self.out.write_all(&LAST_BLOCK)?;
        self.out.write_all(&self.crc.sum().to_le_bytes())?;
        self.out.write_all(&self.crc.amount().to_le_bytes())?;
        self.out.flush()?;
        Ok(self.out)
    }

    fn compress(&mut self) -> io::Result<()> {
        if !std::mem::replace(&mut self.started, true) {
            self.out.write_all(&HEADER)?;
        }
        let buffer = &self.buffer;
        thread::scope(|scope| {
            let spawn = |start: usize| {
                let (before, rest) = buffer.split_at(start);
                let window = &before[start.saturating_sub(WINDOW)..];
                scope.spawn(move || deflate(window, &rest[..rest.len().min(BLOCK)]))
            };
            let blocks: Vec<_> = (self.primed..buffer.len()).step_by(BLOCK).map(spawn).collect();
            self.crc.update(&buffer[self.primed..]);
            blocks.into_iter().try_for_each(|block| {
                self.out.write_all(&block.join().unwrap_or_else(|p| panic::resume_unwind(p))?)
            })
        })?;
        self.buffer.drain(..self.buffer.len().saturating_sub(WINDOW));
        self.primed = self.buffer.len();
        Ok(())
    }
}

fn deflate(window: &[u8], block: &[u8]) -> io::Result<Vec<u8>> {
    let mut deflater = Compress::new(Compression::new(6), false);
    if !window.is_empty() {
        deflater.set_dictionary(window)?;
    }
    // Deflate's worst case adds far less than an eighth, so one call takes the whole block.
    let mut out = Vec::with_capacity(block.len() + block.len() / 8 + 1024);
    deflater.compress_vec(block, &mut out, FlushCompress::Sync)?;
    if deflater.total_in() != block.len() as u64 || out.len() == out.capacity() {
        return Err(io::Error::other("deflate did not take a whole block"));
    }
    Ok(out)
}

impl<W: Write> Write for GzipWriter<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let full = self.primed + self.batch;
        let taken = bytes.len().min(full - self.buffer.len());
        self.buffer.extend_from_slice(&bytes[..taken]);
        if self.buffer.len() == full {
            self.compress()?;
        }
        Ok(taken)
    }

    /// Does nothing, since ending a block early would change the output.
    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
