//! Checks that each scan of a JPEG file holds exactly the blocks that the headers promise.
//!
//! A scan is a pass over the image's 8x8 blocks, which are coded in groups called MCUs. Restart
//! markers may divide it into intervals. A baseline file usually has one scan, while a progressive
//! file has about ten, each of which adds some coefficients or one more bit of them.

use std::ops::RangeInclusive;

use super::huffman::{BlockReader, HuffmanTable};
use crate::error::{Error, Result};
use crate::image::{Header, cut_short, damaged};

const BASELINE_FRAME: u8 = 0xc0;
const PROGRESSIVE_FRAME: u8 = 0xc2;
const HUFFMAN_TABLES: u8 = 0xc4;
const FIRST_RESTART: u8 = 0xd0;
const START_OF_IMAGE: u8 = 0xd8;
const END_OF_IMAGE: u8 = 0xd9;
const START_OF_SCAN: u8 = 0xda;
const RESTART_INTERVAL: u8 = 0xdd;

/// An upper bound on the bytes that [`verify`] allocates.
pub fn memory_needed(file: &[u8], header: Header, components: usize) -> usize {
    file.len()
        + components * header.height.div_ceil(8) * header.width.div_ceil(8) * size_of::<u64>()
}

/// Returns the offset at which the last scan ends, or an error if a scan is damaged or missing.
/// Returns `None` for the kinds that it cannot check: lossless files, and video frames that leave
/// out their Huffman tables.
pub fn verify(file: &[u8]) -> Result<Option<usize>> {
    let mut input = Input { file, at: 0, data: Vec::with_capacity(file.len()) };
    let mut image = Image::default();
    let mut end_of_scans = None;
    // Whether any bytes that mean nothing have followed the latest scan.
    let mut has_spare_bytes = false;
    while !image.is_complete() {
        input.read_data();
        if end_of_scans.is_some() && input.data.iter().any(|&byte| byte != 0) {
            return Err(damaged("there are stray bytes between its scans"));
        }
        has_spare_bytes |= !input.data.is_empty();
        match input.read_marker().ok_or_else(cut_short)? {
            // A progressive file is allowed to stop before its last refinement, unless spare bytes
            // stand where the later scans should be.
            END_OF_IMAGE if image.has_every_component() && !has_spare_bytes => break,
            END_OF_IMAGE => return Err(cut_short()),
            FIRST_RESTART..=START_OF_IMAGE => {}
            marker @ BASELINE_FRAME..=PROGRESSIVE_FRAME if image.components.is_empty() => {
                image.is_progressive = marker == PROGRESSIVE_FRAME;
                image.read_frame(input.read_segment()?).ok_or_else(bad_header)?;
            }
            HUFFMAN_TABLES => image.read_tables(input.read_segment()?).ok_or_else(bad_header)?,
            RESTART_INTERVAL => {
                let bytes = input.read_segment()?.first_chunk().ok_or_else(bad_header)?;
                image.restart_interval = u16::from_be_bytes(*bytes).into();
            }
            START_OF_SCAN => {
                if image.components.is_empty() || image.tables.iter().all(Option::is_none) {
                    return Ok(None);
                }
                let scan = image.start_scan(input.read_segment()?).ok_or_else(bad_header)?;
                has_spare_bytes = image.verify_scan(&scan, &mut input)?;
                end_of_scans = Some(input.at);
            }
            _ => _ = input.read_segment()?,
        }
    }
    Ok(end_of_scans)
}

fn bad_header() -> Error {
    damaged("the header of a scan does not fit those before it")
}

/// A cursor over the file's markers, segments and compressed data.
struct Input<'a> {
    file: &'a [u8],
    at: usize,
    /// What [`read_data`](Self::read_data) last read.
    data: Vec<u8>,
}

impl<'a> Input<'a> {
    /// Reads up to the next marker or the end of the file. Data holds the byte 0xff as 0xff 0x00.
    fn read_data(&mut self) {
        self.data.clear();
        loop {
            let rest = &self.file[self.at..];
            let plain = rest.iter().position(|&byte| byte == 0xff).unwrap_or(rest.len());
            self.data.extend_from_slice(&rest[..plain]);
            self.at += plain;
            let start = self.at;
            if self.read_marker() != Some(0) {
                self.at = start;
                return;
            }
            self.data.push(0xff);
        }
    }

    /// A marker is one or more bytes of 0xff, and then its code.
    fn read_marker(&mut self) -> Option<u8> {
        self.at += self.file[self.at..].iter().position(|&byte| byte != 0xff)? + 1;
        Some(self.file[self.at - 1])
    }

    /// Reads the length that follows a marker, and returns the bytes that the length covers.
    fn read_segment(&mut self) -> Result<&'a [u8]> {
        let rest = &self.file[self.at..];
        let length = u16::from_be_bytes(*rest.first_chunk().ok_or_else(cut_short)?);
        let segment = rest.get(2..length.into()).ok_or_else(cut_short)?;
        self.at += usize::from(length);
        Ok(segment)
    }
}

/// What the headers and the scans so far have said.
#[derive(Default)]
struct Image {
    is_progressive: bool,
    size: [usize; 2],
    components: Vec<Component>,
    /// Four tables for DC coefficients, and then four for AC coefficients.
    tables: [Option<HuffmanTable>; 8],
    /// The MCUs between two restart markers, or 0 if there are no such markers.
    restart_interval: usize,
}

/// One colour channel, and how much of it the scans so far have delivered.
struct Component {
    id: u8,
    /// The rows and columns of blocks that it has in an MCU of several components.
    sampling: [usize; 2],
    /// For each coefficient that a scan has covered, the number of low bits still to come.
    missing_bits: [Option<u8>; 64],
    /// For each block of a progressive file, a bit for each AC coefficient that is nonzero so far.
    nonzero: Vec<u64>,
}

/// What a scan's header says that its data holds.
struct Scan {
    /// For each block of an MCU, the index of its component, of its DC table and of its AC table.
    blocks: Vec<[usize; 3]>,
    mcu_count: usize,
    /// The coefficients that the scan covers, in zigzag order. The first of a block is its DC.
    band: RangeInclusive<usize>,
    is_refinement: bool,
}

/// Whether the last bytes of an interval's data were written by the encoder. A file whose writing
/// was interrupted may have zeros in their place, and zeros are valid codes.
enum Ending {
    Written,
    ZeroFilled,
    /// Flat blocks in zero bits, followed by more bytes. A whole file with padding looks the same.
    FlatOrZeroFilled,
}

impl Ending {
    /// Judges `data`, of which `reader` has read all blocks. `ends_file` says that no marker follows.
    fn of(data: &[u8], reader: &BlockReader, ends_file: bool) -> Self {
        let (used, left_over) = data.split_at(reader.position.div_ceil(8));
        let zeros = used.iter().rev().take_while(|&&byte| byte == 0).count();
        // A single zero byte is common in whole data.
        if zeros < 2 || (left_over.is_empty() && !ends_file) {
            Self::Written
        } else if !reader.is_at_padding() {
            Self::ZeroFilled
        } else if left_over.is_empty() {
            // Filling would hardly ever end at the very bit at which the last block does.
            Self::Written
        } else if reader.last_value >= Some(8 * (used.len() - zeros)) {
            Self::ZeroFilled
        } else {
            Self::FlatOrZeroFilled
        }
    }
}

impl Image {
    /// Whether every bit of every coefficient has arrived.
    fn is_complete(&self) -> bool {
        self.has_every_component()
            && self.components.iter().all(|component| component.missing_bits == [Some(0); 64])
    }

    /// Whether each component has at least its blocks' means, so that there is a picture.
    fn has_every_component(&self) -> bool {
        !self.components.is_empty()
            && self.components.iter().all(|component| component.missing_bits[0].is_some())
    }

    /// Reads the image's size and its components.
    fn read_frame(&mut self, segment: &[u8]) -> Option<()> {
        let (&[_precision, h1, h0, w1, w0, _count], listed) = segment.split_first_chunk()?;
        self.size = [[h1, h0], [w1, w0]].map(|side| u16::from_be_bytes(side).into());
        for &[id, factors, _quantisation] in listed.as_chunks().0 {
            let sampling = [factors & 15, factors >> 4].map(usize::from);
            sampling.iter().all(|factor| (1..=4).contains(factor)).then_some(())?;
            let (missing_bits, nonzero) = ([None; 64], vec![]);
            self.components.push(Component { id, sampling, missing_bits, nonzero });
        }
        Some(())
    }

    /// Reads Huffman tables, each of which replaces any earlier one with its id.
    fn read_tables(&mut self, mut segment: &[u8]) -> Option<()> {
        while let Some((&[id, counts @ ..], rest)) = segment.split_first_chunk::<17>() {
            let (symbols, rest) = rest.split_at_checked(counts.map(usize::from).iter().sum())?;
            *self.tables.get_mut(usize::from(4 * (id >> 4) + (id & 15)))? =
                Some(HuffmanTable::new(counts, symbols));
            segment = rest;
        }
        Some(())
    }

    /// Reads a scan's header, and checks that the scan continues where earlier ones left off.
    fn start_scan(&mut self, segment: &[u8]) -> Option<Scan> {
        let &[_count, ref listed @ .., first, last, bits] = segment else { return None };
        let (band, bits_before, bits_after) = match self.is_progressive {
            true => (first.into()..=last.into(), bits >> 4, bits & 15),
            // Some cameras write nonsense into these three fields, which decoders ignore.
            false => (0..=63, 0, 0),
        };
        let (listed, is_refinement) = (listed.as_chunks::<2>().0, bits_before > 0);
        let is_interleaved = listed.len() > 1;
        let is_valid = !band.is_empty()
            && (!is_refinement || bits_after + 1 == bits_before)
            && (!is_interleaved || *band.start() == 0);
        is_valid.then_some(())?;

        let (mut blocks, mut previous) = (vec![], None);
        for &[id, tables] in listed {
            // Some writers give every component the same id, and rely on their order.
            let index = (0..self.components.len())
                .filter(|&index| self.components[index].id == id)
                .min_by_key(|&index| Some(index) <= previous)?;
            previous = Some(index);
            let Component { sampling, missing_bits, .. } = &mut self.components[index];
            for missing in missing_bits.get_mut(band.clone())? {
                (missing.replace(bits_after) == is_refinement.then_some(bits_before))
                    .then_some(())?;
            }
            let count = if is_interleaved { sampling[0] * sampling[1] } else { 1 };
            blocks.extend(vec![[index, (tables >> 4).into(), usize::from(tables & 15) + 4]; count]);
        }

        // The MCU of a scan with one component is a single block.
        let sampling = if is_interleaved { [1, 1] } else { self.components[previous?].sampling };
        let mcus_along = |axis: usize| {
            let finest = self.components.iter().map(|component| component.sampling[axis]).max();
            Some((self.size[axis] * sampling[axis]).div_ceil(8 * finest?))
        };
        let mcu_count = mcus_along(0)? * mcus_along(1)?;
        if *band.start() > 0 {
            self.components[previous?].nonzero.resize(mcu_count, 0);
        }
        Some(Scan { blocks, mcu_count, band, is_refinement })
    }

    /// Steps through the scan's data, one restart interval at a time. Returns whether spare bytes
    /// follow its last block.
    fn verify_scan(&mut self, scan: &Scan, input: &mut Input) -> Result<bool> {
        let interval = if self.restart_interval > 0 { self.restart_interval } else { usize::MAX };
        let (mut may_be_zero_filled, mut has_spare_bytes) = (false, false);
        for (number, first) in (0..scan.mcu_count).step_by(interval).enumerate() {
            if number > 0 {
                match input.read_marker() {
                    Some(marker) if marker == FIRST_RESTART + ((number - 1) % 8) as u8 => {}
                    None | Some(END_OF_IMAGE) => return Err(cut_short()),
                    Some(_) => return Err(damaged("a restart marker is missing or out of order")),
                }
            }
            input.read_data();
            let ends_file = input.at + 1 >= input.file.len();
            let mut reader = BlockReader::new(&input.data);
            let end = scan.mcu_count.min(first.saturating_add(interval));
            for mcu in first..end {
                let is_valid = self.skip_mcu(scan, mcu, &mut reader).is_some();
                match reader.position > 8 * input.data.len() {
                    true if ends_file => return Err(cut_short()),
                    true => return Err(damaged("its compressed data ends before its pixels do")),
                    false if !is_valid => return Err(damaged("it has an invalid Huffman code")),
                    false => {}
                }
            }
            match Ending::of(&input.data, &reader, ends_file) {
                Ending::Written => {}
                Ending::ZeroFilled => return Err(cut_short()),
                Ending::FlatOrZeroFilled => may_be_zero_filled = true,
            }
            // An encoder that writes flat blocks as zeros has optimised its tables for the whole
            // scan, so they show whether part of it is lost.
            if may_be_zero_filled && end == scan.mcu_count && !self.tables_fit_their_uses(scan) {
                return Err(cut_short());
            }
            let left_over = &input.data[reader.position.div_ceil(8)..];
            has_spare_bytes = !left_over.is_empty();
            if left_over.iter().any(|&byte| byte != 0)
                && !self.is_before_junk(scan, reader, input.data.len())
            {
                return Err(damaged("its compressed data goes on after its last pixel"));
            }
        }
        Ok(has_spare_bytes)
    }

    /// Whether every table that the scan reads could have been made for the data so far.
    fn tables_fit_their_uses(&self, scan: &Scan) -> bool {
        let has_dc = *scan.band.start() == 0 && !scan.is_refinement;
        let has_ac = *scan.band.end() > 0;
        let fits = |index: usize| matches!(self.tables.get(index), Some(Some(table)) if table.fits_its_uses());
        scan.blocks.iter().all(|&[_, dc, ac]| (!has_dc || fits(dc)) && (!has_ac || fits(ac)))
    }

    /// Tells junk that a camera has left after a whole scan from the real end of a scan that damage
    /// has thrown out of step. A whole scan ends in padding, and its junk does not read as further
    /// MCUs that end in padding too. In a progressive file, only the last scan may have junk.
    fn is_before_junk(&mut self, scan: &Scan, mut reader: BlockReader, data_len: usize) -> bool {
        if !reader.is_at_padding() {
            return false;
        } else if self.is_progressive {
            return self.is_complete();
        }
        while reader.position.div_ceil(8) < data_len {
            if self.skip_mcu(scan, 0, &mut reader).is_none() {
                return true;
            }
        }
        reader.position > 8 * data_len || !reader.is_at_padding()
    }

    /// Steps over the blocks of one MCU. Returns `None` if one has an invalid code.
    #[inline(always)]
    fn skip_mcu(&mut self, scan: &Scan, mcu: usize, reader: &mut BlockReader) -> Option<()> {
        let table = |index: usize| self.tables.get(index)?.as_ref();
        for &[component, dc, ac] in &scan.blocks {
            if *scan.band.start() > 0 {
                let nonzero = &mut self.components[component].nonzero[mcu];
                match scan.is_refinement {
                    true => reader.skip_refined_ac(table(ac)?, &scan.band, nonzero)?,
                    false => reader.skip_first_ac(table(ac)?, &scan.band, nonzero)?,
                }
            } else if scan.is_refinement {
                reader.position += 1;
            } else {
                reader.skip_dc(table(dc)?)?;
                if !self.is_progressive {
                    reader.skip_sequential_ac(table(ac)?)?;
                }
            }
        }
        Some(())
    }
}
