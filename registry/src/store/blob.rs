//! A stored blob that is being read.

use std::io::{self, Read};
use std::ops::Range;
use std::os::unix::fs::FileExt;

use bytes::Bytes;
use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};
use tokio_util::io::{StreamReader, SyncIoBridge};

use super::READ_SIZE;
use super::bucket::Object;
use crate::blocking;

pub(crate) enum StoredBlob {
    /// It stays readable even if it is collected meanwhile.
    File(std::fs::File),
    Object(Object),
}

impl StoredBlob {
    /// Has `work` read it on a blocking thread. A store that goes away meanwhile is an error here,
    /// so that it is not taken for a fault in the blob.
    pub(crate) async fn read_with<T: Send + 'static>(
        self,
        work: impl FnOnce(&mut dyn Read) -> T + Send + 'static,
    ) -> io::Result<T> {
        let object = match self {
            Self::File(mut file) => return Ok(blocking(move || work(&mut file)).await),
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
        };
        let chunks = stream::try_unfold((file, range), |(file, range)| async move {
            if range.is_empty() {
                return Ok(None);
            }
            let length = READ_SIZE.min(range.end - range.start);
            blocking(move || {
                let mut chunk = vec![0; length as usize];
                file.read_exact_at(&mut chunk, range.start)?;
                Ok(Some((chunk.into(), (file, range.start + length..range.end))))
            })
            .await
        });
        chunks.boxed()
    }
}
