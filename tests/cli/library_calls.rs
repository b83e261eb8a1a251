//! `gmonr run --library-calls`.
