//! `gmonr annotate --asm`.
