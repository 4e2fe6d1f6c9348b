//! The formats and archives that `explain` reads.
