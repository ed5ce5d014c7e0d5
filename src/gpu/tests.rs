//! A time-out stops a whole card, so this is kept out of the process that runs `tests/api`.

use super::card::Card;
use super::{Plan, Spec, reset};
use crate::planner::{Design, Form, Route, Schedule};
use crate::{DType, Error, Kind, Layout, Op};
use cust::prelude::*;

#[test]
#[ignore = "needs a GPU"]
fn after_a_time_out_calls_fail_until_a_reset() {
    const COLS: usize = 1 << 20;
    let _context = cust::quick_init().unwrap();
    let stream = Stream::new(StreamFlags::NON_BLOCKING, None).unwrap();
    let x = DeviceBuffer::from_slice(&vec![1.0f32; COLS]).unwrap();
    let mut y = DeviceBuffer::<f32>::zeroed(COLS).unwrap();
    let spec = Spec::new(Kind::RmsSoftmax, DType::F32, Layout::new(1, COLS));
    let (plan, op) = (Plan::new(0, spec).unwrap(), Op::RmsSoftmax { eps: 0.0 });
    cust::context::CurrentContext::synchronize().unwrap();

    // A launch in the card's own mailboxes, but for a block that never comes.
    let card = Card::open(0).unwrap();
    let design = Design::new(Form::Streamed, Route::Mailbox, 8, 8);
    let schedule = Schedule::new(&card.gpu, spec.problem().unwrap(), design).unwrap().unwrap();
    card.workspace.allocate_mailboxes().unwrap();
    let mut mailboxes = card.workspace.mailboxes(card.gpu.context());
    mailboxes.watchdog.patience_ns = 20_000_000;
    let [input, output] = [&x, &y].map(|buffer| buffer.as_device_ptr().as_raw());
    let call = op.call(spec.input_at(input), spec.output_at(output));
    let mut launch = schedule.launch(&call, mailboxes, false).unwrap();
    launch.geometry.blocks -= 1;
    // SAFETY: the remaining blocks keep to their buffers, and their waits are bounded.
    unsafe { card.gpu.enqueue(&launch, stream.as_inner()) }.unwrap();
    stream.synchronize().unwrap();

    assert!(y.as_host_vec().unwrap()[0].is_nan());
    assert!(matches!(plan.check(), Err(Error::TimedOut)));
    assert!(matches!(plan.run(op, &x, &mut y, &stream), Err(Error::TimedOut)));
    reset(0).unwrap();
    for _ in 0..3 {
        plan.run(op, &x, &mut y, &stream).unwrap();
        stream.synchronize().unwrap();
        plan.check().unwrap();
        assert!(y.as_host_vec().unwrap().iter().all(|&y| y == 1.0 / COLS as f32));
    }
}
