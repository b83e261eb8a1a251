//! How each language's symbols are spelled.

use crate::support::{Folder, assert_has, have, have_gnu_demangler};

/// `cycles`, with a `table` for `-S` that lists these symbols 16 bytes apart.
fn with_symbols(symbols: &str) -> Folder {
    let table =
        symbols.split_whitespace().zip(0..).map(|(name, index)| format!("{:x} T {name}\n", 0x1100 + 16 * index));
    let folder = Folder::with("cycles");
    folder.write("table", table.collect::<String>());
    folder
}

#[test]
fn declval_is_spelled_as_gprof_spells_it() {
    if have_gnu_demangler() {
        let report = with_symbols("_Z1fIiEDTclsr3stdE7declvalIT_EEEv last").gmonr("-p -z -S table exe").text();
        assert_has(&report, &[" decltype ((std::declval<int>)()) f<int>()\n"]);
    }
}

#[test]
fn a_name_that_only_gnu_can_read_loses_its_return_type_too() {
    if have_gnu_demangler() && have(&["objcopy"]) {
        let symbol = "_ZSt4swapImENSt9enable_ifIXsrSt6__and_IJSt6__not_ISt15__is_tuple_likeIT_EESt21is_move_constructibleIS4_ESt18is_move_assignableIS4_EEE5valueEvE4typeERS4_SE_";
        let folder = Folder::with("work_tree_pg");
        folder.shell(&format!("objcopy --strip-debug --redefine-sym leaf_accumulate={symbol} exe")).bytes();
        assert_has(&folder.gmonr("export exe --format folded").text(), &[";std::swap "]);
    }
}

#[test]
fn names_of_d_stay_mangled_with_a_note() {
    let ran = with_symbols("_D4demo4stepFZv last").gmonr("-p -z --demangle=dlang -S table exe");
    assert_has(&ran.text(), &["_D4demo4stepFZv"]);
    assert_has(&ran.stderr(), &["[no-demangler]", "c++filt"]);
}

#[test]
fn ada_names_are_spelled_as_gprof_spells_them() {
    if have(&["gprof"]) {
        let symbols = "demo__step _ada_demo main _start demo__step.3 demo__step__2_3 demo__step__2Xn demo__stepXbn__inner
            demo__Oadd__2 demo__One demo__Onot demo__Oexpon demo__Ofoo demo___elabb demo___assign demo__tTKB demo__tTK__inner
            demo__pP demo__pN demo__eE demo__tSR__2 demo__tDF demo__tIP demo__p__e_E5s demo__step.cold _Z1fi a_b a_ a__1b Oadd";
        with_symbols(symbols).assert_same_as_gprof("-p -z --demangle=gnat -S table exe");
    }
}
