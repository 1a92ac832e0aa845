//! Parallel gzip whose output does not depend on the number of threads or the sizes of writes.
//!
//! The input is split into fixed-size blocks. Each block is deflated separately, with the preceding
//! bytes as its dictionary, and flushed to a byte boundary, so that the results concatenate into
//! one ordinary gzip member.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::mem::replace;
use std::num::NonZeroUsize;
use std::panic;
use std::thread::{self, JoinHandle};

use flate2::{Compress, Compression, Crc, FlushCompress};

const BLOCK: usize = 1 << 20;
const WINDOW: usize = 32 << 10;
/// The compression level. Changing it changes the digest of every newly packed layer.
const LEVEL: u32 = 4;
const MAX_THREADS: usize = 16;
/// The gzip header: deflate, with no file name, no timestamp and an unknown operating system.
const HEADER: [u8; 10] = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 255];
/// An empty deflate block that is marked as the last.
const LAST_BLOCK: [u8; 2] = [3, 0];

pub(super) struct GzipWriter<W> {
    out: W,
    threads: usize,
    /// The last `dictionary_len` bytes of the previous block, followed by the input received so far
    /// for the next block.
    buffer: Vec<u8>,
    dictionary_len: usize,
    /// The blocks that are being compressed, in order.
    blocks: VecDeque<JoinHandle<io::Result<Vec<u8>>>>,
    crc: Crc,
}

impl<W: Write> GzipWriter<W> {
    pub(super) fn new(mut out: W, threads: NonZeroUsize) -> io::Result<Self> {
        out.write_all(&HEADER)?;
        let (threads, blocks) = (threads.get().min(MAX_THREADS), VecDeque::new());
        Ok(Self { out, threads, buffer: Vec::new(), dictionary_len: 0, blocks, crc: Crc::new() })
    }

    pub(super) fn finish(mut self) -> io::Result<W> {
        if self.buffer.len() > self.dictionary_len {
            self.start_block()?;
        }
        self.write_blocks(0)?;
        self.out.write_all(&LAST_BLOCK)?;
        self.out.write_all(&self.crc.sum().to_le_bytes())?;
        self.out.write_all(&self.crc.amount().to_le_bytes())?;
        self.out.flush()?;
        Ok(self.out)
    }

    fn start_block(&mut self) -> io::Result<()> {
        let mut next = Vec::with_capacity(WINDOW + BLOCK);
        next.extend(&self.buffer[self.buffer.len().saturating_sub(WINDOW)..]);
        let (dictionary_len, full) =
            (replace(&mut self.dictionary_len, next.len()), replace(&mut self.buffer, next));
        self.crc.update(&full[dictionary_len..]);
        let compress = move || deflate(&full[..dictionary_len], &full[dictionary_len..]);
        self.blocks.push_back(thread::Builder::new().spawn(compress)?);
        self.write_blocks(self.threads)
    }

    /// Waits for the oldest blocks and writes them out, until at most `max_pending` remain.
    fn write_blocks(&mut self, max_pending: usize) -> io::Result<()> {
        self.blocks.drain(..self.blocks.len().saturating_sub(max_pending)).try_for_each(|block| {
            self.out.write_all(&block.join().unwrap_or_else(|p| panic::resume_unwind(p))?)
        })
    }
}

fn deflate(window: &[u8], block: &[u8]) -> io::Result<Vec<u8>> {
    let mut deflater = Compress::new(Compression::new(LEVEL), false);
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
        let full = self.dictionary_len + BLOCK;
        let taken = bytes.len().min(full - self.buffer.len());
        self.buffer.extend_from_slice(&bytes[..taken]);
        if self.buffer.len() == full {
            self.start_block()?;
        }
        Ok(taken)
    }

    /// Does nothing, since ending a block early would change the output.
    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
