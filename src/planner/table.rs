//! What each trait of a design costs. `cargo run -p host -- fit` writes this file from the
//! timings in `results/tuning/`.

#[rustfmt::skip]
pub const COSTS: super::cost::Table = [
    [  0.2,   2.0,  -0.6,   3.3], // a thread's work
    [ -1.1,  -1.1,   3.9,  -1.4], // the same beside a weight
    [ 10.3,   6.2,   3.8,   4.7], // the busiest scheduler's work
    [  4.7,   3.5,   3.4,  -0.1], // the busiest multiprocessor's
    [ -0.6,   1.9,   6.3,   1.6], // its rows over the mean
    [ -1.7,  -0.2,  -7.1,  -8.0], // loads in flight on it
    [  1.1,   1.5,  -0.7,  -1.3], // blocks on it
    [  0.0,   0.4,   1.2,   4.3], // several waves
    [  0.0,   2.8,   7.9,   1.5], // waves
    [  0.0,  -4.7,   3.3,   5.5], // small blocks in waves
    [  0.4,  -1.6,  -1.2,  -0.3], // a block's warps
    [  4.0,   3.0,   4.3,   5.2], // one warp
    [  3.3,   6.2,   1.6,   3.3], // the most warps
    [ -0.0,   1.5,   2.6,  -0.9], // the same with many rows
    [ -1.5,  -1.1,   2.1,   3.0], // warps uneven over schedulers
    [  3.5,   7.0,   0.8,  -0.8], // rounds in a cluster
    [ -1.6,  -1.9,  -2.1,  -0.7], // its blocks
    [ -0.3,  -0.5,   0.1,  -0.4], // more of its warps than lanes
    [  4.8,  10.3,   3.7,   0.0], // rounds in mailboxes
    [  0.4,  -0.3,  -2.5,  -0.8], // their blocks
    [  0.9,   1.6,   3.1,   3.2], // streaming
    [  1.4,   1.5,   2.2,  -1.8], // its warps in a block
    [  1.3,   1.4,  -0.5,   0.5], // its warps on a multiprocessor
    [  0.5,   1.0,   5.9,  -0.2], // its use of shared memory
    [  0.5,   1.4,  -2.2,   1.2], // its reads of the row again
    [ -8.3,  -6.8,  -8.6,  -5.9], // a short kernel
    [ -3.5,   1.8,   3.9,   3.8], // an element at a time
    [  0.5,   1.6,   4.4,   2.6], // steps that split cache lines
];
