//! What each trait of a design costs. `cargo run -p host -- fit` writes this file from the
//! timings in `results/tuning/`.

#[rustfmt::skip]
pub const COSTS: super::cost::Table = [
    [  0.5,   2.5,  -0.6,   3.4], // a thread's work
    [ -1.0,  -0.4,   4.2,  -1.0], // the same beside a weight
    [  9.2,   6.1,   2.7,   4.2], // the busiest scheduler's work
    [  4.1,   3.5,   4.0,   0.7], // the busiest multiprocessor's
    [ -0.2,   2.3,   6.0,   1.5], // its rows over the mean
    [ -1.3,  -0.9,  -6.4,  -7.7], // loads in flight on it
    [  1.0,   1.9,  -0.4,  -1.2], // blocks on it
    [ -0.0,   4.9,   0.6,   4.3], // several waves
    [ -0.0,   3.0,   8.0,   1.1], // waves
    [ -0.0,  -3.9,   2.1,   5.9], // small blocks in waves
    [ -0.3,  -1.4,  -2.3,   0.3], // a block's warps
    [  3.9,   2.8,   3.2,   4.6], // one warp
    [  3.7,   6.5,   4.1,   3.2], // the most warps
    [ -0.1,   2.0,   1.6,  -0.4], // the same with many rows
    [  0.1,  -1.4,   3.4,   2.7], // warps uneven over schedulers
    [  3.4,   6.9,   4.0,   0.0], // rounds in a cluster
    [ -1.4,  -2.4,  -2.8,  -0.5], // its blocks
    [ -1.1,   0.4,   0.7,   0.7], // more of its warps than lanes
    [  5.8,  10.9,   2.8,  -0.2], // rounds in mailboxes
    [ -0.2,  -0.7,  -2.0,   0.2], // their blocks
    [  1.0,   1.7,   2.7,   2.2], // streaming
    [  1.4,   1.4,   2.3,  -1.5], // its warps in a block
    [  1.4,   1.1,  -0.4,   0.5], // its warps on a multiprocessor
    [  0.6,   1.2,   6.5,  -0.8], // its use of shared memory
    [  0.6,   1.0,  -2.1,   1.8], // its reads of the row again
    [ -8.6,  -7.2,  -7.6,  -5.3], // a short kernel
    [ -3.7,   2.5,   3.8,   3.4], // an element at a time
    [ -1.9,  -0.5,   3.2,   2.9], // steps that split cache lines
];
