//! Collects rows by partition. Only one file for each core is ever open, however many partitions there are.

use arrow::array::{RecordBatch, UInt32Array};
use arrow::compute::{concat_batches, take_record_batch};
use arrow_ipc::reader::StreamReader;
use arrow_ipc::writer::StreamWriter;
use indexmap::IndexMap;

use super::file::batch_bytes;
use super::sink::Workplace;
use super::spill::{Extent, Spill};
use crate::ingest::convert::Keys;
use crate::ingest::limits::MAX_PARTITIONS;
use crate::report::{Error, Kind, Result};
use crate::work;

/// Each spilled piece ends with the extent of its partition's previous one, so memory holds only the last.
const LINK_BYTES: usize = 16;

#[derive(Default)]
pub struct Partition {
    pub rows: usize,
    /// Positions among the rows in memory.
    held: Vec<u32>,
    last_spilled: Option<Extent>,
}

pub struct Sorter<'a> {
    place: Workplace<'a>,
    pub partitions: IndexMap<String, Partition>,
    batches: Vec<RecordBatch>,
    held_rows: u32,
    held_bytes: usize,
    spill: Spill,
}

impl<'a> Sorter<'a> {
    pub fn new(place: Workplace<'a>) -> Self {
        let spill = Spill::new(place.staging.directory());
        Self { place, partitions: IndexMap::new(), batches: Vec::new(), held_rows: 0, held_bytes: 0, spill }
    }

    /// `first` is the position in `keys` of the batch's first row.
    pub fn add(&mut self, batch: RecordBatch, keys: &Keys, first: usize) -> Result<()> {
        let mut positions = vec![None; keys.directories.len().max(1)];
        for row in first..first + batch.num_rows() {
            let key = keys.of_row.get(row).map_or(0, |key| *key as usize);
            let position = *positions[key].get_or_insert_with(|| {
                let entry = self.partitions.entry(keys.directories.get(key).cloned().unwrap_or_default());
                let position = entry.index();
                entry.or_default();
                position
            });
            let partition = &mut self.partitions[position];
            partition.held.push(self.held_rows);
            partition.rows += 1;
            self.held_rows += 1;
        }
        if self.partitions.len() > MAX_PARTITIONS {
            let cause = format!("there are more than {MAX_PARTITIONS} partitions; use keys with fewer values");
            return Err(Error::new(Kind::TooLarge, cause));
        }
        self.held_bytes += batch_bytes(&batch) + batch.num_rows() * 2 * size_of::<u32>();
        self.batches.push(batch);
        if self.held_bytes >= self.place.shares.unsorted() { self.spill_held() } else { Ok(()) }
    }

    /// The rows in memory, as one batch.
    pub fn take_held(&mut self) -> Result<RecordBatch> {
        (self.held_rows, self.held_bytes) = (0, 0);
        concat_batches(&self.place.settings.storage.arrow, &std::mem::take(&mut self.batches)).map_err(Error::invalid)
    }

    fn spill_held(&mut self) -> Result<()> {
        let held = self.take_held()?;
        let partitions: Vec<&Partition> = self.partitions.values().collect();
        let spilled = work::try_map(&partitions, self.place.threads, |partition| {
            let mut last = partition.last_spilled;
            for piece in self.pieces(partition, &held) {
                let encode = |piece: RecordBatch| {
                    let mut writer = StreamWriter::try_new(Vec::new(), piece.schema_ref())?;
                    writer.write(&piece)?;
                    writer.into_inner()
                };
                let mut bytes = encode(piece?).map_err(Error::invalid)?;
                let link = last.unwrap_or_default();
                bytes.extend(bytemuck::cast::<_, [u8; LINK_BYTES]>([link.offset, link.length as u64]));
                last = Some(self.spill.append(&bytes)?);
            }
            Ok(last)
        })?;
        for (partition, last_spilled) in self.partitions.values_mut().zip(spilled) {
            *partition = Partition { rows: partition.rows, held: Vec::new(), last_spilled };
        }
        Ok(())
    }

    /// A partition's share of `held`, in pieces that are small enough for every core to have one.
    fn pieces(&self, partition: &Partition, held: &RecordBatch) -> impl Iterator<Item = Result<RecordBatch>> {
        let rows = held.num_rows().div_ceil(8 * self.place.threads).max(1024);
        let take = |rows: &[u32]| take_record_batch(held, &UInt32Array::from(rows.to_vec())).map_err(Error::invalid);
        partition.held.chunks(rows).map(take)
    }

    /// Hands over a partition's rows in their order.
    pub fn replay(
        &self,
        partition: &Partition,
        held: &RecordBatch,
        mut write: impl FnMut(RecordBatch) -> Result<()>,
    ) -> Result<()> {
        let mut extents = Vec::from_iter(partition.last_spilled);
        while let Some(last) = extents.last().filter(|last| last.length > 0) {
            let link = self
                .spill
                .read(Extent { offset: last.offset + (last.length - LINK_BYTES) as u64, length: LINK_BYTES })?;
            let [offset, length]: [u64; 2] = bytemuck::pod_read_unaligned(&link);
            extents.push(Extent { offset, length: length as usize });
        }
        for extent in extents.into_iter().rev().skip(1) {
            let bytes = self.spill.read(extent)?;
            for batch in StreamReader::try_new(&bytes[..], None).map_err(Error::corrupt)? {
                write(batch.map_err(Error::corrupt)?)?;
            }
        }
        self.pieces(partition, held).try_for_each(|piece| write(piece?))
    }
}
