//! What each trait of a design costs. `cargo run -p host -- fit` writes this file from the
//! timings in `results/tuning/`.

#[rustfmt::skip]
pub const COSTS: super::cost::Table = [
    [ -0.2,   2.0,   0.0,   3.2], // a thread's work
    [  0.8,   2.9,  -0.4,  -0.6], // the same in 16 bits
    [ -0.8,  -0.9,   3.9,  -0.9], // the same beside a weight
    [  9.6,   6.7,   4.0,   4.3], // the busiest scheduler's work
    [  4.4,   3.4,   4.0,   1.2], // the busiest multiprocessor's
    [ -0.4,   2.1,   5.2,   0.3], // its rows over the mean
    [ -1.4,  -1.1,  -6.5,  -7.1], // loads in flight on it
    [  1.9,   1.5,  -1.5,  -0.8], // blocks on it
    [ -0.0,   4.2,  -0.6,   4.3], // several waves
    [ -0.0,   3.2,   7.4,   2.1], // waves
    [ -0.0,  -3.9,   1.7,   7.1], // small blocks in waves
    [ -0.3,  -0.5,  -1.0,  -1.4], // a block's warps
    [  0.4,  -1.5,  -2.8,   3.2], // the same with many rows
    [  3.3,   2.9,   3.3,   3.8], // one warp
    [  3.6,   7.3,   3.4,   2.9], // the most warps
    [ -0.2,   2.3,   2.5,  -1.1], // the most with many rows
    [  0.6,  -1.8,   2.5,   3.5], // warps uneven over schedulers
    [  2.6,   7.1,   3.6,  -0.6], // rounds in a cluster
    [ -1.0,  -2.1,  -1.1,  -1.4], // its blocks
    [ -3.9,   1.5,   3.1,  -0.3], // over 64 warps in it
    [  7.0,  10.4,   4.2,  -0.5], // mailboxes
    [  0.8,   2.6,   2.8,  -0.6], // their further rounds
    [ -0.8,   0.1,  -1.1,  -0.7], // their blocks
    [  1.0,   1.6,   2.8,   2.2], // streaming
    [  1.4,   1.3,   1.5,  -0.6], // its warps in a block
    [  1.4,   1.1,  -0.4,   0.2], // its warps on a multiprocessor
    [  0.6,   1.1,   6.5,  -0.6], // its use of shared memory
    [  0.6,   0.9,  -1.7,   1.8], // its reads of the row again
    [  2.9,  -3.9,   0.4,  -1.1], // the largest held form
    [ -8.5,  -7.1,  -8.2,  -5.5], // a short kernel
    [ -1.4,   5.6,   3.9,   3.4], // an element at a time
    [ -2.1,  -2.2,   2.3,   4.1], // steps that split cache lines
];
