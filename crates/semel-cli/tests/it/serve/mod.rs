//! `semel serve` and `semel demo`.
