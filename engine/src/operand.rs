//! What an operation reads and writes. Each operand is an address with a type that says how it is
//! laid out, so the host can check and bind those of an operation that it has never seen.

use crate::{DType, arch};
use bytemuck::Pod;
use core::marker::PhantomData;

/// The most [`Rows`] among an operation's inputs, and among its outputs.
pub const MAX_MATRICES: usize = 3;

/// Where an operand lies.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Binding {
    /// Its device address, which is aligned to its element. Zero leaves out an input that is not [`Rows`].
    pub address: u64,
    /// Elements from one row's part to the next one's. At zero all rows share one.
    pub stride: u64,
    /// The type of [`Rows`] or of [`Float`]s.
    pub dtype: DType,
}

impl Binding {
    /// An input that is left out.
    pub const ABSENT: Self = Self { address: 0, stride: 0, dtype: DType::F32 };

    /// The address of an element of `bytes`.
    pub(crate) fn at(&self, row: u32, col: u32, bytes: u32) -> u64 {
        // The first term is the same for a warp's lanes, so it takes none of their registers.
        let start = self.address.wrapping_add(u64::from(row) * self.stride * u64::from(bytes));
        start.wrapping_add(u64::from(col) * u64::from(bytes))
    }
}

/// A matrix of floats, which the engine loads or stores. Closures see its elements as `f32`.
#[repr(transparent)]
#[derive(Clone, Copy, Debug)]
pub struct Rows(pub(crate) Binding);

/// One [`Number`] for each row.
#[repr(transparent)]
#[derive(Clone, Copy, Debug)]
pub struct PerRow<T>(pub(crate) Binding, PhantomData<T>);

/// An input with one [`Number`] or [`Float`] for each column, for all rows or for each.
#[repr(transparent)]
#[derive(Clone, Copy, Debug)]
pub struct PerColumn<T = Float>(pub(crate) Binding, PhantomData<T>);

/// An element that is `f32` or of the input's type, as the caller chooses: a weight, say.
#[derive(Clone, Copy, Debug)]
pub enum Float {}

/// The type of a [`Number`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "each is the type of its name")]
pub enum NumberType {
    F32,
    F64,
    I32,
    U32,
    I64,
    U64,
}

impl NumberType {
    /// Its size.
    pub const fn bytes(self) -> usize {
        match self {
            Self::F32 | Self::I32 | Self::U32 => 4,
            Self::F64 | Self::I64 | Self::U64 => 8,
        }
    }
}

/// An element whose type the operation fixes: a float or an integer of 32 or 64 bits.
pub trait Number: Pod + Send {
    /// Which it is.
    const TYPE: NumberType;
}

macro_rules! numbers {
    ($($type:ty: $name:ident),*) => {$(
        impl Number for $type {
            const TYPE: NumberType = NumberType::$name;
        }
    )*};
}

numbers!(f32: F32, f64: F64, i32: I32, u32: U32, i64: I64, u64: U64);

impl Rows {
    /// The matrix at an address, whose rows start `stride` elements apart.
    pub const fn new(address: u64, stride: u64, dtype: DType) -> Self {
        Self(Binding { address, stride, dtype })
    }

    /// The type of its elements.
    pub const fn dtype(self) -> DType {
        self.0.dtype
    }
}

impl<T: Number> PerRow<T> {
    /// An input that is left out.
    pub const ABSENT: Self = Self(Binding::ABSENT, PhantomData);

    /// The adjacent values at an address.
    pub const fn new(address: u64) -> Self {
        Self(Binding { address, stride: 1, ..Binding::ABSENT }, PhantomData)
    }

    /// In a kernel, the value for a row, unless the input is left out.
    #[track_caller]
    pub fn of_row(self, row: u32) -> Option<T> {
        if self.0.address == 0 {
            return None;
        }
        Some(arch::read_global(self.0.at(row, 0, size_of::<T>() as u32)))
    }
}

impl<T> PerColumn<T> {
    /// An input that is left out.
    pub const ABSENT: Self = Self(Binding::ABSENT, PhantomData);

    /// Gives each row values of its own, which start `stride` elements after the previous row's.
    #[must_use]
    pub const fn for_each_row(self, stride: u64) -> Self {
        Self(Binding { stride, ..self.0 }, PhantomData)
    }
}

impl<T: Number> PerColumn<T> {
    /// The adjacent values at an address, for all rows.
    pub const fn new(address: u64) -> Self {
        Self(Binding { address, ..Binding::ABSENT }, PhantomData)
    }
}

impl PerColumn<Float> {
    /// The adjacent floats at an address, for all rows.
    pub const fn floats(address: u64, dtype: DType) -> Self {
        Self(Binding { address, stride: 0, dtype }, PhantomData)
    }
}

/// How much of an operand each row has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extent {
    /// See [`Rows`].
    Rows,
    /// See [`PerRow`].
    PerRow,
    /// See [`PerColumn`].
    PerColumn,
}

/// The description of one operand.
#[derive(Clone, Copy, Debug)]
pub struct Operand {
    /// Its field's name, or empty if it is the only input or output.
    pub name: &'static str,
    /// How it is laid out.
    pub extent: Extent,
    /// The type of its element, unless that is a float of the binding's type.
    pub number: Option<NumberType>,
}

impl Operand {
    /// The size of its element, if floats have that type.
    pub const fn element_bytes(&self, floats: DType) -> usize {
        match self.number {
            Some(number) => number.bytes(),
            None => floats.bytes(),
        }
    }
}

/// The description of an operation's operands.
#[derive(Clone, Copy, Debug)]
pub struct Signature {
    /// Its inputs, the matrices first.
    pub inputs: &'static [Operand],
    /// Its outputs, likewise.
    pub outputs: &'static [Operand],
    /// See [`RowOp::WIDENS`](crate::RowOp::WIDENS).
    pub widens: bool,
}

impl Signature {
    /// How many inputs are [`Rows`].
    pub const fn matrices_in(&self) -> u32 {
        matrices(self.inputs) as u32
    }

    /// How many outputs are.
    pub const fn matrices_out(&self) -> u32 {
        matrices(self.outputs) as u32
    }

    /// Whether an input is a `PerColumn<Float>`, which waits in registers beside the row.
    pub const fn has_weight(&self) -> bool {
        let mut inputs = self.inputs;
        while let [first, rest @ ..] = inputs {
            if matches!(first, Operand { extent: Extent::PerColumn, number: None, .. }) {
                return true;
            }
            inputs = rest;
        }
        false
    }
}

/// How many of the first operands are [`Rows`].
pub const fn matrices(operands: &[Operand]) -> usize {
    match operands {
        [Operand { extent: Extent::Rows, .. }, rest @ ..] => 1 + matrices(rest),
        _ => 0,
    }
}

/// The elements at one column of some matrices: `()`, an `f32`, or a tuple of two or three.
pub trait Values: Copy {
    /// How many there are.
    const COUNT: usize;
    /// The same with one more.
    type Next: Values;

    /// Takes the first few.
    fn from_array(array: [f32; MAX_MATRICES]) -> Self;
    /// Pads with zeros.
    fn to_array(self) -> [f32; MAX_MATRICES];
}

macro_rules! values {
    ($($type:ty, $count:literal, $next:ty, $value:tt <=> [$($taken:pat),*] $array:expr;)*) => {$(
        #[allow(clippy::unused_unit)]
        impl Values for $type {
            const COUNT: usize = $count;
            type Next = $next;

            fn from_array([$($taken),*]: [f32; MAX_MATRICES]) -> Self {
                $value
            }
            fn to_array(self) -> [f32; MAX_MATRICES] {
                let $value = self;
                $array
            }
        }
    )*};
}

values! {
    (), 0, f32, () <=> [_, _, _] [0.0; 3];
    f32, 1, (f32, f32), a <=> [a, _, _] [a, 0.0, 0.0];
    (f32, f32), 2, (f32, f32, f32), (a, b) <=> [a, b, _] [a, b, 0.0];
    (f32, f32, f32), 3, Self, (a, b, c) <=> [a, b, c] [a, b, c];
}

/// An operation's inputs or its outputs: one operand, or a struct from [`operands!`](crate::operands!).
///
/// # Safety
/// The type has the layout of one [`Binding`] for each entry of `LIST`.
pub unsafe trait Operands: Copy + Send + 'static {
    /// The operands, of which the [`Rows`] come first.
    const LIST: &'static [Operand];
    /// The elements of those at one column.
    type Values: Values;

    /// Where the operands lie.
    fn bindings(&self) -> &[Binding] {
        const {
            assert!(
                matrices(Self::LIST) == Self::Values::COUNT,
                "operands have at most three `Rows`, which come before the others"
            );
        }
        // SAFETY: the trait's contract.
        unsafe { core::slice::from_raw_parts((&raw const *self).cast(), Self::LIST.len()) }
    }

    /// The operands that `bind` places, given each one's index.
    fn from_bindings(mut bind: impl FnMut(usize) -> Binding) -> Self {
        let mut operands = core::mem::MaybeUninit::<Self>::uninit();
        // SAFETY: by the trait's contract, these writes fill it.
        unsafe {
            for index in 0..Self::LIST.len() {
                operands.as_mut_ptr().cast::<Binding>().add(index).write(bind(index));
            }
            operands.assume_init()
        }
    }
}

/// One operand.
///
/// # Safety
/// The type has the layout of a [`Binding`].
pub unsafe trait Field: Copy + Send + 'static {
    /// Its description, without a name.
    const OPERAND: Operand;
    /// The values of a list with this operand in it, given those of the list without.
    type With<V: Values>: Values;
}

/// For macros.
pub type FieldOf<F, V> = <F as Field>::With<V>;

// SAFETY, for each: it is a transparent `Binding`.
unsafe impl Field for Rows {
    const OPERAND: Operand = Operand { name: "", extent: Extent::Rows, number: None };
    type With<V: Values> = V::Next;
}

unsafe impl<T: Number> Field for PerRow<T> {
    const OPERAND: Operand = Operand { name: "", extent: Extent::PerRow, number: Some(T::TYPE) };
    type With<V: Values> = V;
}

unsafe impl<T: Number> Field for PerColumn<T> {
    const OPERAND: Operand = Operand { extent: Extent::PerColumn, ..PerRow::<T>::OPERAND };
    type With<V: Values> = V;
}

unsafe impl Field for PerColumn<Float> {
    const OPERAND: Operand = Operand { extent: Extent::PerColumn, ..Rows::OPERAND };
    type With<V: Values> = V;
}

// SAFETY: a field is one binding.
unsafe impl<F: Field> Operands for F {
    const LIST: &'static [Operand] = &[F::OPERAND];
    type Values = F::With<()>;
}

/// Declares a struct of several operands, of which the [`Rows`] come first.
///
/// ```
/// use widerow_engine::{PerColumn, PerRow, Rows, operands};
///
/// operands! {
///     pub struct Inputs { student: Rows, teacher: Rows, target: PerRow<i64>, weight: PerColumn }
/// }
/// ```
#[macro_export]
macro_rules! operands {
    ($(#[$meta:meta])* $visibility:vis struct $name:ident {
        $($(#[$field_meta:meta])* $field:ident: $type:ty),+ $(,)?
    }) => {
        $(#[$meta])*
        #[repr(C)]
        #[derive(Clone, Copy, Debug)]
        $visibility struct $name {
            $($(#[$field_meta])* pub $field: $type),+
        }

        // SAFETY: the struct is `repr(C)`, and each field is one binding.
        unsafe impl $crate::Operands for $name {
            const LIST: &'static [$crate::signature::Operand] = &[$(
                $crate::signature::Operand {
                    name: stringify!($field),
                    ..<$type as $crate::__private::Field>::OPERAND
                }
            ),+];
            type Values = $crate::operands!(@values $($type,)+);
        }
    };
    (@values) => { () };
    (@values $first:ty, $($rest:ty,)*) => {
        $crate::__private::FieldOf<$first, $crate::operands!(@values $($rest,)*)>
    };
}
