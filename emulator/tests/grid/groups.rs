//! Threads that go their own way: parts of a warp, and those that end early.

use super::*;

#[test]
fn each_group_of_lanes_shuffles_by_itself() {
    for lanes in [1, 2, 8, 32] {
        passes(grid(1, 64), |_| {
            let (index, lane) = (thread::index(), thread::index() % 32);
            // Each group shuffles another number of times, and the first not at all.
            for turn in 0..index / lanes {
                let found = thread::shuffle_within(1000 * turn + index, lane ^ (lanes - 1), lanes);
                assert_eq!(found, 1000 * turn + (index ^ (lanes - 1)));
            }
        });
    }
}

#[test]
fn a_shuffle_keeps_to_a_whole_group() {
    let warp = grid(1, 32);
    faults(warp, "in a group of 8", |_| _ = thread::shuffle_within(0, thread::index() ^ 8, 8));
    faults(warp, "in a group of 6", |_| _ = thread::shuffle_within(0, thread::index(), 6));
    for seed in SEEDS {
        let all_but_one = |_| {
            if thread::index() != 11 {
                thread::shuffle_within(0, thread::index(), 8);
            }
        };
        let cause = run(warp, seed, all_but_one).unwrap_err().cause;
        assert!(matches!(cause, Cause::Divergent { .. } | Cause::Deadlock(_)), "{cause}");
    }
}

#[test]
fn an_exit_ends_only_its_own_thread() {
    let outcome = run(grid(2, 32), 0, |memory| {
        if global_index() % 2 == 1 {
            thread::exit();
        }
        memory.write(global_index(), 1);
    });
    assert_eq!(outcome.unwrap().words[..64], [1, 0].repeat(32));
}

#[test]
fn an_exit_before_a_barrier_is_divergence() {
    faults(grid(1, 64), "divergence", |_| {
        if thread::index() == 40 {
            thread::exit();
        }
        thread::block_barrier();
    });
}
