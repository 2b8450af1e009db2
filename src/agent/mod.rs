//! A running agent: its data folder, its wiring, and its stop.

pub mod data_dir;
