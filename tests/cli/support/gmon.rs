//! Reads and writes 64-bit little-endian profiles, independently of gmonr's own code.

use std::ops::Range;

use rand::RngExt;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;

use super::{elf, fixture};

#[derive(Clone)]
pub struct Gmon {
    pub low: u64,
    pub high: u64,
    pub rate: u32,
    pub bins: Vec<u16>,
    /// From, to and count.
    pub arcs: Vec<[u64; 3]>,
    pub blocks: Vec<[u64; 2]>,
}

pub const HEADER_BYTES: usize = 20;

fn little_endian(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte))
}

impl Gmon {
    pub fn of(case: &str) -> Self {
        let bytes = fixture(&format!("{case}/gmon.out"));
        let field = |at: usize, size: usize| little_endian(&bytes[at..at + size]);
        let (bins, arcs) = bytes[61..].split_at(2 * field(37, 4) as usize);
        Self {
            low: field(21, 8),
            high: field(29, 8),
            rate: field(41, 4) as u32,
            bins: bins.chunks(2).map(|bin| little_endian(bin) as u16).collect(),
            arcs: arcs.chunks(21).map(|arc| [&arc[1..9], &arc[9..17], &arc[17..]].map(little_endian)).collect(),
            blocks: Vec::new(),
        }
    }

    /// Samples and calls among a fixture's functions. Small numbers make for ties, cycles and zero counts.
    pub fn random(case: &str, random: &mut StdRng) -> Self {
        let mut profile = Self { arcs: Vec::new(), ..Self::of(case) };
        profile.bins.fill(0);
        let all = elf::functions(&fixture(&format!("{case}/exe")));
        let count = random.random_range(2..=all.len());
        let functions: Vec<_> = all.sample(random, count).collect();
        let place = |random: &mut StdRng| functions.choose(random).unwrap().1 + random.random_range(0..24);
        for _ in 0..random.random_range(0..20) {
            let bin = profile.bin_of(place(random));
            profile.bins[bin] += [1, 1, 1, 2, 3, 50, 999].choose(random).unwrap();
        }
        for _ in 0..random.random_range(1..40) {
            profile.arcs.push([
                place(random),
                place(random),
                *[0, 1, 1, 1, 2, 3, 7, 12_345_678].choose(random).unwrap(),
            ]);
        }
        profile
    }

    pub fn bin_of(&self, address: u64) -> usize {
        ((address - self.low) as usize * self.bins.len() / (self.high - self.low) as usize).min(self.bins.len() - 1)
    }

    pub fn samples(&self) -> f64 {
        self.bins.iter().map(|&count| f64::from(count)).sum()
    }

    pub fn scaled(&self, factor: u16) -> Self {
        Self { bins: self.bins.iter().map(|count| count * factor).collect(), ..self.clone() }
    }

    fn bin_bytes(&self) -> Vec<u8> {
        self.bins.iter().flat_map(|count| count.to_le_bytes()).collect()
    }

    pub fn bytes(&self) -> Vec<u8> {
        let mut out = [&b"gmon\x01"[..], &[0; 16], &self.low.to_le_bytes(), &self.high.to_le_bytes()].concat();
        out.extend(
            [
                &(self.bins.len() as u32).to_le_bytes()[..],
                &self.rate.to_le_bytes(),
                b"seconds\0\0\0\0\0\0\0\0s",
                &self.bin_bytes(),
            ]
            .concat(),
        );
        for [from, to, count] in &self.arcs {
            out.extend([&[1][..], &from.to_le_bytes(), &to.to_le_bytes(), &count.to_le_bytes()[..4]].concat());
        }
        if !self.blocks.is_empty() {
            out.extend([&[2][..], &(self.blocks.len() as u32).to_le_bytes()].concat());
            out.extend(self.blocks.as_flattened().iter().flat_map(|word| word.to_le_bytes()));
        }
        out
    }

    pub fn bsd_bytes(&self, states_rate: bool) -> Vec<u8> {
        let tail = if states_rate {
            [&0x51879u32.to_le_bytes()[..], &self.rate.to_le_bytes(), &[0; 12]].concat()
        } else {
            Vec::new()
        };
        let size = (20 + tail.len() + 2 * self.bins.len()) as u32;
        let arcs: Vec<_> = self.arcs.as_flattened().iter().flat_map(|word| word.to_le_bytes()).collect();
        [&self.low.to_le_bytes()[..], &self.high.to_le_bytes(), &size.to_le_bytes(), &tail, &self.bin_bytes(), &arcs]
            .concat()
    }
}

/// Addresses, each with its number of samples.
pub type Hits<'h> = &'h [(u64, u16)];

/// A profile as OpenOCD writes it: no calls, and for each range a histogram with bins of about two bytes.
pub fn sampled(pointer_bytes: usize, ranges: &[(Range<u64>, Hits)]) -> Vec<u8> {
    let mut out = [&b"gmon\x01"[..], &[0; 15]].concat();
    for (range, hits) in ranges {
        let bytes = range.end - range.start;
        let mut bins = vec![0u16; bytes as usize / 2];
        for (address, count) in *hits {
            bins[((address - range.start) * (bytes / 2) / bytes) as usize] += count;
        }
        out.push(0);
        out.extend([range.start, range.end].iter().flat_map(|end| end.to_le_bytes()[..pointer_bytes].to_vec()));
        out.extend([bins.len() as u32, 1000].map(u32::to_le_bytes).concat());
        out.extend(b"seconds\0\0\0\0\0\0\0\0s");
        out.extend(bins.iter().flat_map(|count| count.to_le_bytes()));
    }
    out
}
