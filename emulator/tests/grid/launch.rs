use std::cell::Cell;
use std::collections::HashSet;
use std::hint::black_box;

use super::*;

#[test]
fn every_thread_runs_once_when_blocks_outnumber_the_device() {
    let large = Grid { shared_bytes: 200 * 1024, ..grid(40, 96) };
    let outcome = run(large, 1, |memory| {
        assert_eq!((thread::grid_blocks(), thread::block_threads()), (40, 96));
        memory.increment(global_index());
    });
    let words = outcome.unwrap().words;
    assert!(words[..3840].iter().all(|&count| count == 1));
    assert!(words[3840..].iter().all(|&count| count == 0));
}

#[test]
fn residency_is_the_tightest_limit() {
    let device = Device::default();
    let resident = |threads, bytes| device.resident_blocks_per_multiprocessor(threads, bytes);
    assert_eq!(resident(32, 0), 16);
    assert_eq!(resident(1024, 0), 2);
    assert_eq!(resident(128, 64 * 1024), 3);
    assert_eq!([resident(32, 228 * 1024), resident(0, 0), resident(2048, 0)], [0; 3]);
}

#[test]
fn impossible_launches_are_refused() {
    for (grid, reason) in [
        (grid(1, 0), "0 threads"),
        (grid(1, 48), "48 threads"),
        (grid(1, 1056), "1056 threads"),
        (grid(0, 32), "0 blocks"),
        (Grid { shared_bytes: 227 * 1024 + 1, ..grid(1, 32) }, "shared memory"),
        (Grid { cluster_blocks: 0, ..grid(4, 32) }, "not 0"),
        (Grid { cluster_blocks: 32, ..grid(32, 32) }, "not 32"),
        (Grid { cluster_blocks: 4, ..grid(6, 32) }, "multiple of the cluster's 4"),
        (Grid { cluster_blocks: 16, shared_bytes: 200_000, ..grid(16, 32) }, "holds 8"),
        (Grid { cooperative: true, ..grid(17, 1024) }, "holds 16"),
    ] {
        let cause = cause(grid, |_| unreachable!());
        assert!(matches!(&cause, Cause::Refused(text) if text.contains(reason)), "{cause}");
    }
}

#[test]
fn a_seed_fixes_the_order_and_seeds_differ() {
    let tickets = |grid, seed| {
        let kernel = |memory: Memory| memory.write(1 + global_index(), memory.increment(0));
        run(grid, seed, kernel).unwrap().words
    };
    for grid in [grid(1, 32), grid(4, 128)] {
        assert_eq!(tickets(grid, 5), tickets(grid, 5));
        let orders: HashSet<_> = SEEDS.map(|seed| tickets(grid, seed)).collect();
        assert_eq!(orders.len(), SEEDS.count());
    }
}

#[test]
fn any_block_may_be_in_the_first_wave() {
    let first_blocks = SEEDS.map(|seed| {
        let first = Cell::new(None);
        let kernel = |_| first.set(first.get().or(Some(thread::block_index())));
        run(grid(256, 32), seed, kernel).unwrap();
        first.get().unwrap()
    });
    let (early, late): (Vec<_>, Vec<_>) = first_blocks.partition(|&block| block < 128);
    assert!(!early.is_empty() && !late.is_empty());
}

#[test]
fn a_panic_names_its_thread_and_stops_the_rest() {
    let panicked = Cell::new(false);
    let fault = run(grid(4, 64), 0, |_| {
        thread::block_barrier();
        assert!(!panicked.get(), "ran after the fault");
        if global_index() == 133 {
            panicked.set(true);
            panic!("tile {} is short", black_box(7));
        }
    });
    let expected = "kernel probe, block 2, thread 5: panicked: tile 7 is short";
    assert_eq!(fault.unwrap_err().to_string(), expected);
}

#[test]
fn full_devices_run_side_by_side_with_private_stacks() {
    let kernel = |memory: Memory| {
        let private = black_box([global_index(); 512]);
        if thread::index() == 0 {
            memory.increment(0);
            memory.poll(0, 16);
        }
        thread::block_barrier();
        assert_eq!(*black_box(&private), [global_index(); 512]);
    };
    // Together these have more threads than guarded stacks would allow.
    std::thread::scope(|scope| {
        for seed in 0..3 {
            let full = Grid { cooperative: true, ..grid(16, 1024) };
            scope.spawn(move || run(full, seed, kernel).unwrap());
        }
    });
}

#[test]
#[should_panic(expected = "only for kernels")]
fn thread_functions_need_a_run() {
    cause(grid(1, 32), |_| thread::write_global(0, 0_u8));
    thread::index();
}

#[test]
fn every_thread_of_a_launch_has_its_seed_for_a_grid_id() {
    for seed in [0, 7, u64::MAX] {
        run(grid(3, 64), seed, |_| assert_eq!(thread::grid_id(), seed)).unwrap();
    }
}
