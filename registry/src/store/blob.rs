//! A stored blob that is being read.

use std::io::{self, Read};
use std::ops::Range;

use bytes::Bytes;
use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};
use tokio_util::io::{StreamReader, SyncIoBridge};

use super::READ_SIZE;
use super::bucket::Object;
use crate::sys::{blocking, read_exact_at};

pub(crate) enum StoredBlob {
    /// An open file, which stays readable even if garbage collection deletes it meanwhile.
    File(std::fs::File),
    Object(Object),
    Memory(Bytes),
}

impl StoredBlob {
    /// Lets `work` read the blob on a blocking thread. If the object store fails meanwhile, this
    /// returns that error, so that an outage is not mistaken for a damaged blob.
    pub(crate) async fn read_with<T: Send + 'static>(
        self,
        work: impl FnOnce(&mut dyn Read) -> T + Send + 'static,
    ) -> io::Result<T> {
        let object = match self {
            Self::File(mut file) => return Ok(blocking(move || work(&mut file)).await),
            Self::Memory(bytes) => return Ok(blocking(move || work(&mut &*bytes)).await),
            Self::Object(object) => object,
        };
        let (failed, failures) = std::sync::mpsc::channel();
        let whole = 0..object.size;
        let chunks = object.stream(whole).map_err(move |error| {
            let kind = error.kind();
            drop(failed.send(error));
            io::Error::from(kind)
        });
        let mut reader = SyncIoBridge::new(StreamReader::new(chunks));
        let value = blocking(move || work(&mut reader)).await;
        failures.try_recv().map_or(Ok(value), Err)
    }

    pub(crate) fn stream(self, range: Range<u64>) -> BoxStream<'static, io::Result<Bytes>> {
        let file = match self {
            Self::File(file) => file,
            Self::Object(object) => return object.stream(range),
            Self::Memory(bytes) => {
                let part = bytes.slice(range.start as usize..range.end as usize);
                return stream::iter((!part.is_empty()).then_some(Ok(part))).boxed();
            }
        };
        let chunks = stream::try_unfold((file, range), |(file, range)| async move {
            if range.is_empty() {
                return Ok(None);
            }
            let mut chunk = vec![0; READ_SIZE.min(range.end - range.start) as usize];
            let rest = range.start + chunk.len() as u64..range.end;
            if read_if_cached(&file, &mut chunk, range.start) {
                return Ok(Some((chunk.into(), (file, rest))));
            }
            blocking(move || {
                read_exact_at(&file, &mut chunk, range.start)?;
                Ok(Some((chunk.into(), (file, rest))))
            })
            .await
        });
        chunks.boxed()
    }
}

/// Fills `chunk` and returns true if all of it is in the kernel's page cache. Such a read cannot
/// block, so it needs no other thread.
#[cfg(target_os = "linux")]
fn read_if_cached(file: &std::fs::File, chunk: &mut [u8], offset: u64) -> bool {
    let (length, flags) = (chunk.len(), rustix::io::ReadWriteFlags::NOWAIT);
    rustix::io::preadv2(file, &mut [io::IoSliceMut::new(chunk)], offset, flags) == Ok(length)
}

#[cfg(not(target_os = "linux"))]
fn read_if_cached(_: &std::fs::File, _: &mut [u8], _: u64) -> bool {
    false
}
