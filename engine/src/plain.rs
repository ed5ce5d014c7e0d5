//! Values that can travel between threads.

/// The most 32-bit words in a [`Plain`] value.
pub const MAX_WORDS: usize = 8;

/// A value of at most eight 32-bit words, all of which arrive as they were sent.
///
/// Numbers are plain, and so are tuples and arrays of plain values. [`plain!`](crate::plain!)
/// declares a struct of them.
pub trait Plain: Copy {
    /// Its size.
    const WORDS: usize;

    /// Fills the first [`Self::WORDS`] words.
    fn write_words(self, words: &mut [u32]);
    /// Reads them back.
    fn read_words(words: &[u32]) -> Self;
}

/// The value's words, and then zeros.
#[inline(always)]
pub(crate) fn to_words<V: Plain>(value: V) -> [u32; MAX_WORDS] {
    const { assert!(V::WORDS <= MAX_WORDS, "a reduction has at most 32 bytes") };
    let mut words = [0; MAX_WORDS];
    value.write_words(&mut words);
    words
}

/// `if condition { yes } else { no }`. Given a branch, LLVM would move the arithmetic of `yes` into
/// it, where it neither overlaps other work nor is kept for a later pass.
pub(crate) fn select<V: Plain>(condition: bool, yes: V, no: V) -> V {
    let (yes, mut words) = (to_words(yes), to_words(no));
    for index in 0..V::WORDS {
        words[index] = core::hint::select_unpredictable(condition, yes[index], words[index]);
    }
    V::read_words(&words)
}

macro_rules! numbers {
    ($($type:ty: $words:literal),*) => {$(
        impl Plain for $type {
            const WORDS: usize = $words;

            #[inline(always)]
            fn write_words(self, words: &mut [u32]) {
                let own: [u32; $words] = bytemuck::must_cast(self);
                for index in 0..$words {
                    words[index] = own[index];
                }
            }
            #[inline(always)]
            fn read_words(words: &[u32]) -> Self {
                bytemuck::must_cast(core::array::from_fn::<u32, $words, _>(|index| words[index]))
            }
        }
    )*};
}

numbers!(f32: 1, u32: 1, i32: 1, f64: 2, u64: 2, i64: 2);

impl<T: Plain, const COUNT: usize> Plain for [T; COUNT] {
    const WORDS: usize = COUNT * T::WORDS;

    fn write_words(self, words: &mut [u32]) {
        for index in 0..COUNT {
            self[index].write_words(&mut words[index * T::WORDS..]);
        }
    }
    fn read_words(words: &[u32]) -> Self {
        core::array::from_fn(|index| T::read_words(&words[index * T::WORDS..]))
    }
}

/// The body of [`Plain`] for fields in order. `$build` makes the value from their variables.
#[doc(hidden)]
#[macro_export]
macro_rules! __plain_fields {
    ([$($field:ident: $type:ty),*] $($build:tt)*) => {
        const WORDS: usize = 0 $(+ <$type as $crate::Plain>::WORDS)*;

        #[inline(always)]
        #[allow(unused)]
        fn write_words(self, mut words: &mut [u32]) {
            let $($build)* = self;
            $($crate::Plain::write_words($field, words);
            words = &mut words[<$type as $crate::Plain>::WORDS..];)*
        }
        #[inline(always)]
        #[allow(unused, clippy::unused_unit)]
        fn read_words(mut words: &[u32]) -> Self {
            $(let $field = <$type as $crate::Plain>::read_words(words);
            words = &words[<$type as $crate::Plain>::WORDS..];)*
            $($build)*
        }
    };
}

macro_rules! tuples {
    ($(($($field:ident: $type:ident),*))*) => {$(
        impl<$($type: Plain),*> Plain for ($($type,)*) {
            __plain_fields!([$($field: $type),*] ($($field,)*));
        }
    )*};
}

tuples!(() (a: A, b: B) (a: A, b: B, c: C) (a: A, b: B, c: C, d: D));

/// Declares a struct of [`Plain`] fields, and makes it `Copy` and plain.
#[macro_export]
macro_rules! plain {
    ($(#[$meta:meta])* $visibility:vis struct $name:ident {
        $($(#[$field_meta:meta])* $field_visibility:vis $field:ident: $type:ty),* $(,)?
    }) => {
        $(#[$meta])*
        #[derive(Clone, Copy)]
        $visibility struct $name {
            $($(#[$field_meta])* $field_visibility $field: $type),*
        }

        impl $crate::Plain for $name {
            $crate::__plain_fields!([$($field: $type),*] Self { $($field),* });
        }
    };
}
