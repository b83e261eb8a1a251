//! Finds the calls of an allocator that the loader does not bind to the runtime, and binds them to it.
//!
//! These are the calls of the functions in `interfaces.rs`, and all those of a plug-in that was loaded with
//! `RTLD_DEEPBIND`. Any that remain make the heap's figures partial.

use core::sync::atomic::Ordering::Relaxed;

use super::libraries::{self, LOADS, is_an_allocator};
use super::{blocks, interfaces, roots};
use crate::dynamic::Reference;
use crate::elf::Image;
use crate::layout::{Word, heap_gap};
use crate::next::Next;
use crate::{arch, libc, redirect};

/// A function that the runtime defines.
pub struct Export {
    pub wrapper: extern "C" fn(),
    pub next: Next,
}

/// A function that a module imports, with the runtime's wrapper for it.
struct Wrapped {
    name: &'static [u8],
    wrapper: u64,
    /// For one that the runtime does not define.
    interface: Option<&'static interfaces::Function>,
}

/// The allocators that have a function.
#[derive(Default)]
struct Definitions {
    count: usize,
    first: u64,
    /// Whether the slot leads to one of them.
    are_called: bool,
}

pub fn rebind_at_start(exports: &[&Export]) {
    libc::for_each_object(&mut |object| {
        LOADS.store(object.loads, Relaxed);
        rebind(Image::of(object), exports, false);
    });
}

/// The caller holds the loader's lock, so every module is relocated. The new ones are the last.
pub fn rebind_new_modules(exports: &[&Export]) {
    let (mut count, mut loads) = (0_u64, 0);
    libc::for_each_object(&mut |object| (count, loads) = (count + 1, object.loads));
    let mut old = count.saturating_sub(loads - LOADS.swap(loads, Relaxed));
    libc::for_each_object(&mut |object| match old {
        0 => {
            libraries::add(object, true);
            rebind(Image::of(object), exports, true);
        }
        _ => old -= 1,
    });
}

/// For the end of the process, when lazy binding has shown where each call went.
pub fn check_all(exports: &[&Export]) {
    libc::for_each_object(&mut |object| {
        for (import, function) in wrapped_imports(Image::of(object), exports) {
            if is_for_calls(&import)
                && !function.is_for_mappings()
                && Definitions::of(function.name, target_of(&import)).are_called
            {
                blocks::note_gap(heap_gap::BYPASSED);
            }
        }
    });
}

/// What one allocator asks of another is part of a call that is counted already.
fn wrapped_imports(image: Image, exports: &[&Export]) -> impl Iterator<Item = (Reference, Wrapped)> {
    let is_an_allocator = is_an_allocator(image);
    image.imports().filter(|import| import.slot.is_multiple_of(8)).filter_map(move |import| {
        let function = Wrapped::imported_as(&import, exports).filter(|it| !is_an_allocator || it.is_for_mappings())?;
        Some((import, function))
    })
}

/// glibc's `reallocarray` needs no wrapper.
fn calls_realloc(name: &[u8], definition: u64) -> bool {
    libc::begins(name, b"reallocarray") && libraries::span_of_libc().contains(&definition)
}

/// Other slots are variables, which the program may have changed.
fn is_for_calls(import: &Reference) -> bool {
    [arch::GLOB_DAT, arch::JUMP_SLOT].contains(&import.kind)
}

fn target_of(import: &Reference) -> u64 {
    // SAFETY: the slot is an aligned word of a loaded module.
    unsafe { &*(import.slot as *const Word) }.load(Relaxed)
}

/// A plug-in may have a search order of its own, so its lazy slot is bound only if there is no choice.
fn rebind(image: Image, exports: &[&Export], is_plugin: bool) {
    roots::add_module(image);
    for (import, function) in wrapped_imports(image, exports) {
        let target = target_of(&import);
        if target == function.wrapper || (function.interface.is_none() && !is_plugin) {
            continue;
        }
        let definitions = Definitions::of(function.name, target);
        let is_lazy = import.kind == arch::JUMP_SLOT && image.span().contains(&target);
        let will_be_first = is_lazy && (definitions.count == 1 || !is_plugin);
        let mut is_bypassed = definitions.are_called && !function.is_for_mappings();
        let is_needed = definitions.count > 0 && !calls_realloc(function.name, definitions.first);
        if is_needed && (target == definitions.first || will_be_first) {
            if let Some(interface) = function.interface {
                interface.address.store(definitions.first as usize, Relaxed);
            }
            // SAFETY: the wrapper does what the function does.
            is_bypassed &= unsafe { redirect::set_slot(image, import.slot, function.wrapper as usize) }.is_none();
        }
        if is_bypassed {
            blocks::note_gap(heap_gap::BYPASSED);
        }
    }
}

impl Wrapped {
    fn is_for_mappings(&self) -> bool {
        self.interface.is_some_and(|function| function.is_for_mappings())
    }

    fn imported_as(import: &Reference, exports: &[&Export]) -> Option<Self> {
        if let Some(export) = exports.iter().find(|export| import.is_named(export.next.name())) {
            return Some(Self { name: export.next.name(), wrapper: export.wrapper as usize as u64, interface: None });
        }
        let &function = interfaces::FUNCTIONS.iter().find(|function| import.is_named(function.name.as_bytes()))?;
        Some(Self {
            name: function.name.as_bytes(),
            wrapper: function.wrapper as usize as u64,
            interface: Some(function),
        })
    }
}

impl Definitions {
    fn of(name: &[u8], target: u64) -> Self {
        let mut found = Self::default();
        libc::for_each_object(&mut |object| {
            let image = Image::of(object);
            // Older loaders have a `malloc` for their own start.
            if let Some(address) = image.exports(name).filter(|_| is_an_allocator(image) && !image.is_one_of(&["ld-"]))
            {
                found.count += 1;
                found.first = if found.count == 1 { address as u64 } else { found.first };
                found.are_called |= address as u64 == target && !calls_realloc(name, target);
            }
        });
        found
    }
}
