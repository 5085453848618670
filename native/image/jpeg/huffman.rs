//! Steps over the Huffman-coded blocks of a JPEG scan without computing their coefficients, so that
//! `scans` can check a file for damage.
//!
//! A block has 64 coefficients: its mean (DC), and then 63 frequencies (AC). A *band* is the range
//! of them that one scan covers. The procedures are those of ITU-T T.81, annexes F.2.2 and G.1.2.
//! Each returns `None` if it meets a code that no encoder could have written.

use std::cell::Cell;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::RangeInclusive;

/// Codes of up to this many bits are found with one lookup.
const LOOKUP_BITS: usize = 9;

/// The codes that one of a file's tables defines, with the symbol of each.
pub struct HuffmanTable {
    /// The length and the symbol of the code that starts with these bits. A longer code has length 0.
    short_codes: Vec<(u8, u8)>,
    /// The number of codes of each length from 1 to 16.
    counts: [u8; 16],
    symbols: Vec<u8>,
    /// How often each symbol has been read.
    uses: Box<[Cell<u32>; 256]>,
}

impl HuffmanTable {
    /// `symbols` has as many entries as `counts` adds up to.
    pub fn new(counts: [u8; 16], symbols: &[u8]) -> Self {
        let mut short_codes = vec![];
        for (length, &symbol) in code_lengths(counts).zip(symbols) {
            if let Some(spare_bits) = LOOKUP_BITS.checked_sub(length.into()) {
                short_codes.extend(std::iter::repeat_n((length, symbol), 1 << spare_bits));
            }
        }
        short_codes.resize(1 << LOOKUP_BITS, (0, 0));
        let uses = Box::new([const { Cell::new(0) }; 256]);
        Self { short_codes, counts, symbols: symbols.to_vec(), uses }
    }

    /// Whether an optimising encoder could have made this table for the symbols that were read: it
    /// has no unused code, and no other table would have needed fewer bits.
    pub fn fits_its_uses(&self) -> bool {
        let uses_of = |&symbol: &u8| u64::from(self.uses[usize::from(symbol)].get());
        let mut uses = Vec::from_iter(self.symbols.iter().map(uses_of));
        let mut lengths = Vec::from_iter(code_lengths(self.counts).map(u64::from));
        // Encoders keep the code of all ones free, by giving it to a dummy symbol with one use.
        uses.push(1);
        lengths.push(lengths.last().copied().unwrap_or(0));
        let bits: u64 = uses.iter().zip(lengths).map(|(uses, length)| uses * length).sum();
        // A code that was cut down to the limit of 16 bits has made some other code longer.
        let allowance = (u64::from(self.counts[15]) * uses.iter().sum::<u64>()) >> 15;
        !uses.contains(&0) && bits <= fewest_bits(&uses) + allowance
    }

    /// Finds the length and the symbol of the code at the top of `bits`.
    #[inline(always)]
    fn find(&self, bits: u64) -> Option<(u8, u8)> {
        let short @ (length, _) = self.short_codes[(bits >> (64 - LOOKUP_BITS)) as usize];
        let (length, symbol) = if length > 0 { short } else { self.find_long(bits)? };
        let uses = &self.uses[usize::from(symbol)];
        uses.set(uses.get().wrapping_add(1));
        Some((length, symbol))
    }

    /// Tries each length in turn. The codes of one length are consecutive numbers.
    fn find_long(&self, bits: u64) -> Option<(u8, u8)> {
        let (mut first_code, mut first_symbol) = (0, 0);
        for (length, count) in (1..).zip(self.counts.map(usize::from)) {
            let rank = (bits >> (64 - length)) as usize - first_code;
            if rank < count {
                return Some((length, self.symbols[first_symbol + rank]));
            }
            (first_code, first_symbol) = (2 * (first_code + count), first_symbol + count);
        }
        None
    }
}

/// The length of each code of a table, in the order of its symbols.
fn code_lengths(counts: [u8; 16]) -> impl Iterator<Item = u8> {
    (1..).zip(counts).flat_map(|(length, count)| std::iter::repeat_n(length, count.into()))
}

/// The bits that the best codes need for symbols with these `uses`. Huffman's algorithm joins the
/// two rarest symbols until one is left, and each join adds a bit to every use of both.
fn fewest_bits(uses: &[u64]) -> u64 {
    let mut rarest_first = BinaryHeap::from_iter(uses.iter().copied().map(Reverse));
    let mut bits = 0;
    while let (Some(Reverse(first)), Some(Reverse(second))) =
        (rarest_first.pop(), rarest_first.pop())
    {
        bits += first + second;
        rarest_first.push(Reverse(first + second));
    }
    bits
}

/// Reads the compressed data between two markers, from which the stuffed zero bytes have been
/// removed. Past its end it reads zeros, so the caller must check [`position`](Self::position).
pub struct BlockReader<'a> {
    data: &'a [u8],
    /// The number of bits that have been read.
    pub position: usize,
    /// The position of the last code that gave a value other than 0. Every block after it is flat.
    pub last_value: Option<usize>,
    /// In a progressive scan, the number of further blocks that one end-of-band code has covered.
    empty_blocks: usize,
}

impl<'a> BlockReader<'a> {
    pub fn new(data: &'a [u8]) -> Self {
        Self { data, position: 0, last_value: None, empty_blocks: 0 }
    }

    /// Whether the bits from here to the end of the byte are ones, as an encoder pads them.
    pub fn is_at_padding(&self) -> bool {
        self.peek().leading_ones() as usize >= self.position.wrapping_neg() % 8
    }

    pub fn skip_dc(&mut self, table: &HuffmanTable) -> Option<()> {
        let (length, size) = table.find(self.peek())?;
        self.note_value(size);
        self.position += usize::from(length) + usize::from(size);
        (size <= 15).then_some(())
    }

    /// Steps over the AC coefficients of a block in a sequential scan.
    pub fn skip_sequential_ac(&mut self, table: &HuffmanTable) -> Option<()> {
        let mut index = 1;
        while index < 64 {
            let (zeros, size) = self.read_ac_symbol(table)?;
            if size == 0 && zeros < 15 {
                break;
            }
            self.position += size;
            index += zeros + 1;
        }
        (index <= 64).then_some(())
    }

    /// Steps over a band of a block in the first progressive scan of that band. `nonzero` has a bit
    /// for each coefficient of the block, and gains those that this scan makes nonzero.
    #[inline(always)]
    pub fn skip_first_ac(
        &mut self,
        table: &HuffmanTable,
        band: &RangeInclusive<usize>,
        nonzero: &mut u64,
    ) -> Option<()> {
        let mut index = *band.start();
        while self.empty_blocks == 0 && index <= *band.end() {
            let (zeros, size) = self.read_ac_symbol(table)?;
            if size == 0 && zeros < 15 {
                self.read_empty_blocks(zeros);
            } else {
                index = Some(index + zeros).filter(|index| index <= band.end())?;
                *nonzero |= u64::from(size > 0) << index;
                self.position += size;
                index += 1;
            }
        }
        self.empty_blocks = self.empty_blocks.saturating_sub(1);
        Some(())
    }

    /// Steps over a band of a block in a scan that refines it. Runs count only the coefficients that
    /// are still zero, and each nonzero coefficient on the way has one correction bit.
    #[inline(always)]
    pub fn skip_refined_ac(
        &mut self,
        table: &HuffmanTable,
        band: &RangeInclusive<usize>,
        nonzero: &mut u64,
    ) -> Option<()> {
        let mut unread = (u64::MAX << band.start()) & (u64::MAX >> (63 - band.end()));
        while self.empty_blocks == 0 && unread != 0 {
            let (zeros, size) = self.read_ac_symbol(table)?;
            if size == 0 && zeros < 15 {
                self.read_empty_blocks(zeros);
            } else {
                let candidates = (0..zeros).fold(unread & !*nonzero, |all, _| without_lowest(all));
                if candidates == 0 || size > 1 {
                    return None;
                }
                let (first, index) = (unread.trailing_zeros(), candidates.trailing_zeros());
                let corrections = (index - first) as usize - zeros;
                self.position += size + corrections;
                *nonzero |= (size as u64) << index;
                unread &= u64::MAX << index << 1;
            }
        }
        self.position += (unread & *nonzero).count_ones() as usize;
        self.empty_blocks = self.empty_blocks.saturating_sub(1);
        Some(())
    }

    /// Gives the number of zero coefficients to pass, and the size in bits of the value after them.
    #[inline(always)]
    fn read_ac_symbol(&mut self, table: &HuffmanTable) -> Option<(usize, usize)> {
        let (length, symbol) = table.find(self.peek())?;
        let (zeros, size) = (symbol >> 4, symbol & 15);
        self.note_value(size);
        self.position += usize::from(length);
        Some((zeros.into(), size.into()))
    }

    /// Keeps `last_value` up to date. A value of `size` 0 is zero.
    #[inline(always)]
    fn note_value(&mut self, size: u8) {
        self.last_value = if size > 0 { Some(self.position) } else { self.last_value };
    }

    /// Reads the length of a run of empty blocks, which is 2^`bits` plus the next `bits` bits.
    fn read_empty_blocks(&mut self, bits: usize) {
        self.empty_blocks = (1 << bits) + (self.peek() >> 1 >> (63 - bits)) as usize;
        self.position += bits;
    }

    /// At least the next 57 bits, starting at the highest bit.
    #[inline(always)]
    fn peek(&self) -> u64 {
        let rest = self.data.get(self.position / 8..).unwrap_or_default();
        let padded = || std::array::from_fn(|at| rest.get(at).copied().unwrap_or(0));
        u64::from_be_bytes(rest.first_chunk().copied().unwrap_or_else(padded))
            << (self.position % 8)
    }
}

/// Clears the lowest bit that is set.
fn without_lowest(bits: u64) -> u64 {
    bits & bits.wrapping_sub(1)
}
