//! The browser in the terminal. It lays out the same tables as the plain commands, and never touches the terminal.
//!
//! A `Page` says what to look at, and becomes a `Sheet` of rows with the help of a `Scene`. The `Browser` keeps the
//! pages that lead to the present one, and each key changes it.

mod code;
mod draw;
mod flame;
mod keys;
mod lists;
mod menus;
mod scene;
mod scope;
mod sheet;
mod state;

pub use keys::Reaction;
pub use scene::{Reader, Scene};
pub use scope::Scope;
pub use sheet::Page;
pub use state::Browser;
