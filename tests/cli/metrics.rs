//! `--metric` in every view.
