//! Takes the collector's place on targets that the runtime is not written for.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use super::live::Tap;
use super::recorded::Recorded;
use super::settings::{Access, Settings};
use crate::support::error::{Error, Result};

pub enum Collector {}

impl Collector {
    pub fn new(_: &Path, _: &Settings, _: Access) -> Result<Self> {
        Err(Error::new("gmonr records only on x86-64 and AArch64 with glibc", "build the program with -pg, and run it"))
    }

    pub fn preload_into(&self, _: &mut Command) {
        match *self {}
    }

    pub fn start_clock_at(&mut self, _: u64) {
        match *self {}
    }

    pub fn pause(&self) -> Duration {
        match *self {}
    }

    pub fn collect(&mut self, _: &Tap) {
        match *self {}
    }

    pub fn counting_programs(&self) -> Vec<PathBuf> {
        match *self {}
    }

    pub fn finish(self) -> Recorded {
        match self {}
    }
}
