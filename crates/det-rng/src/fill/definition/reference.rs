//! The [definition](super) line for line, one element at a time, and a test that the fill obeys it.
//!
//! Every float is held in an `f64`, and a result in `f32` is rounded after each operation. That
//! gives the bits of `f32` arithmetic, because `f64` has over twice the digits.

use half::{bf16, f16};

use crate::{Element, Fill, Key};

type Words = [u32; 16];

fn long(words: &Words, j: u64) -> u64 {
    let j = j as usize;
    u64::from(words[2 * j]) + (u64::from(words[2 * j + 1]) << 32)
}

/// The section "Words", for one key.
struct Source {
    key: [u32; 8],
}

impl Source {
    fn new(key: Key) -> Source {
        let bytes = hex::decode(key.to_string()).unwrap();
        let (words, _) = bytes.as_chunks::<4>();
        let key = std::array::from_fn(|k| u32::from_le_bytes(words[k]));
        Source { key }
    }

    fn block(&self, counter: u64, extra: u32, domain: u32) -> Words {
        const COLUMNS: [[usize; 4]; 4] =
            [[0, 4, 8, 12], [1, 5, 9, 13], [2, 6, 10, 14], [3, 7, 11, 15]];
        const DIAGONALS: [[usize; 4]; 4] =
            [[0, 5, 10, 15], [1, 6, 11, 12], [2, 7, 8, 13], [3, 4, 9, 14]];

        let mut input = [0; 16];
        input[..4].copy_from_slice(&[0x61707865, 0x3320646e, 0x79622d32, 0x6b206574]);
        input[4..12].copy_from_slice(&self.key);
        input[12..].copy_from_slice(&[counter as u32, (counter >> 32) as u32, extra, domain]);

        let mut x = input;
        for _ in 0..4 {
            for [a, b, c, d] in COLUMNS.into_iter().chain(DIAGONALS) {
                // The definition's four lines are the same two twice, with other rotations.
                for [first_turn, second_turn] in [[16, 12], [8, 7]] {
                    x[a] = x[a].wrapping_add(x[b]);
                    x[d] = (x[d] ^ x[a]).rotate_left(first_turn);
                    x[c] = x[c].wrapping_add(x[d]);
                    x[b] = (x[b] ^ x[c]).rotate_left(second_turn);
                }
            }
        }
        std::array::from_fn(|k| x[k].wrapping_add(input[k]))
    }

    fn bits32(&self, i: u64) -> u64 {
        self.block(i / 16, 0, 1)[(i % 16) as usize].into()
    }

    fn bits64(&self, i: u64) -> u64 {
        long(&self.block(i / 8, 0, 1), i % 8)
    }

    fn bits(&self, float: Float, i: u64) -> u64 {
        match float {
            Float::F32 => self.bits32(i),
            Float::F64 => self.bits64(i),
        }
    }

    fn retry(&self, i: u64, attempt: u32) -> Words {
        self.block(i, attempt, 2)
    }
}

/// `F`, with the section "Reals from bits".
#[derive(Clone, Copy)]
enum Float {
    F32,
    F64,
}

impl Float {
    /// Reads one of the definition's tables.
    fn pick<V>(self, in_f32: V, in_f64: V) -> V {
        match self {
            Float::F32 => in_f32,
            Float::F64 => in_f64,
        }
    }

    fn constant(self, f32_bits: u32, f64_bits: u64) -> f64 {
        self.pick(f32::from_bits(f32_bits).into(), f64::from_bits(f64_bits))
    }

    fn round(self, x: f64) -> f64 {
        self.pick((x as f32).into(), x)
    }

    fn width(self) -> u32 {
        self.pick(32, 64)
    }

    fn unit(self, b: u64) -> f64 {
        let precision = self.pick(24, 53);
        (b >> (self.width() - precision)) as f64 / (1u64 << precision) as f64
    }

    fn exponential(self, b: u64) -> f64 {
        let root_half = self.constant(0x3f3504f3, 0x3fe6a09e667f3bcd);
        let ln_2 = self.constant(0x3f317218, 0x3fe62e42fefa39ef);
        let log: Vec<f64> = (0..self.pick(5, 11))
            .map(|k| 2.0 / f64::from(2 * k + 1))
            .collect();

        // The split is by plain halving, which is exact, and so checks the crate's trick with the
        // float's bits.
        let mut m = self.round(((b >> 1) | 1) as f64);
        let mut e = 0;
        while m >= 2.0 * root_half {
            m /= 2.0;
            e += 1;
        }
        let s = self.round(self.round(m - 1.0) / self.round(m + 1.0));
        let whole = self.round(f64::from(self.width() - 1 - e) * ln_2);
        let fraction = self.round(s * self.polynomial(self.round(s * s), &log));
        self.round(whole - fraction)
    }

    fn pair(self, radius_bits: u64, b: u64) -> [f64; 2] {
        let quarter_pi = self.constant(0x3f490fdb, 0x3fe921fb54442d18);
        let mut sine_series = vec![1.0];
        let mut cosine_series = vec![1.0];
        for k in 1..self.pick(5, 9) {
            sine_series.push(-sine_series[k - 1] / (2 * k * (2 * k + 1)) as f64);
            cosine_series.push(-cosine_series[k - 1] / (2 * k * (2 * k - 1)) as f64);
        }

        let radius = self.round((2.0 * self.exponential(radius_bits)).sqrt());
        let unsigned_units = (b & !1) | 2;
        // An `f32` has 32 bits of its own, so there bit 31 is the sign.
        let units = self.pick((unsigned_units as i32).into(), unsigned_units as i64);
        let scale = quarter_pi / (1u64 << (self.width() - 1)) as f64;
        let angle = self.round(self.round(units as f64) * scale);
        let square = self.round(angle * angle);
        let sine = self.round(angle * self.polynomial(square, &sine_series));
        let mut cosine = self.polynomial(square, &cosine_series);
        if b & 1 != 0 {
            cosine = -cosine;
        }
        if b & 2 != 0 {
            [self.round(radius * sine), self.round(radius * cosine)]
        } else {
            [self.round(radius * cosine), self.round(radius * sine)]
        }
    }

    fn polynomial(self, x: f64, coefficients: &[f64]) -> f64 {
        let (&last, earlier) = coefficients.split_last().unwrap();
        let mut sum = self.round(last);
        for &coefficient in earlier.iter().rev() {
            sum = self.round(self.round(sum * x) + self.round(coefficient));
        }
        sum
    }

    fn standard_normal(self, source: &Source, i: u64) -> f64 {
        let half_tile = self.pick(128, 64);
        if (i / half_tile).is_multiple_of(2) {
            self.pair(source.bits(self, i), source.bits(self, i + half_tile))[0]
        } else {
            self.pair(source.bits(self, i - half_tile), source.bits(self, i))[1]
        }
    }
}

/// A floating-point `T`.
struct Type {
    float: Float,
    /// `T(x)`, for an `x` that is an `F`.
    convert: fn(f64) -> f64,
    /// The value that has these bits.
    decode: fn(u64) -> f64,
    infinity_bits: u64,
}

impl Type {
    /// The least finite value that is not below `bound`, by bisection on the bits of its magnitude.
    fn least_from(&self, bound: f64) -> f64 {
        // `inner` is never above the bound's magnitude. `outer` is above it, or is infinity.
        let mut inner = 0;
        let mut outer = self.infinity_bits;
        while outer - inner > 1 {
            let middle = inner.midpoint(outer);
            if (self.decode)(middle) <= bound.abs() {
                inner = middle;
            } else {
                outer = middle;
            }
        }
        // For a positive bound, `inner` will do only if it equals the bound. For a negative one it
        // always does, since negating it gives a value that is not below the bound.
        let is_inner_too_low = (self.decode)(inner) < bound;
        let bits = if is_inner_too_low { outer } else { inner };
        (self.decode)(bits).copysign(bound)
    }

    fn clamp(&self, value: f64, low: f64, high: f64) -> f64 {
        let least = self.least_from(low);
        let greatest = -self.least_from(-high);
        if value < least {
            least
        } else if value > greatest {
            greatest
        } else {
            value
        }
    }

    fn uniform(&self, source: &Source, [low, high]: [f64; 2], i: u64) -> f64 {
        let float = self.float;
        let above_low = float.round(float.round(high - low) * float.unit(source.bits(float, i)));
        let value = float.round(float.round(low) + above_low);
        (self.convert)(self.clamp(value, low, high.next_down()))
    }

    fn normal(&self, source: &Source, [mean, std]: [f64; 2], i: u64) -> f64 {
        let float = self.float;
        let deviation = float.round(float.round(std) * float.standard_normal(source, i));
        (self.convert)(float.round(float.round(mean) + deviation))
    }

    fn dropout(&self, source: &Source, p: f64, i: u64) -> f64 {
        if bernoulli(source, p, i) == 1 {
            return 0.0;
        }
        (self.convert)(self.float.round(1.0 / (1.0 - p)))
    }

    fn truncated_normal(&self, source: &Source, [mean, std, low, high]: [f64; 4], i: u64) -> f64 {
        let a = (low - mean) / std;
        let b = (high - mean) / std;
        let mut z = self.float.standard_normal(source, i);
        if z < a || z > b {
            z = if b <= 0.0 {
                -redraw(source, i, -b, -a)
            } else {
                redraw(source, i, a, b)
            };
        }
        (self.convert)(self.clamp(self.float.round(mean + std * z), low, high))
    }
}

fn redraw(source: &Source, i: u64, a: f64, b: f64) -> f64 {
    let float = Float::F64;
    let width = b - a;
    for attempt in 1.. {
        let words = source.retry(i, attempt);
        let [r0, r1, r2] = [0, 1, 2].map(|j| long(&words, j));
        let allowance = 2.0 * float.exponential(r2);
        if a < 0.0 && width >= 2.5 {
            let z = float.pair(r0, r1)[0];
            if a <= z && z <= b {
                return z;
            }
        } else if a < 0.0 {
            let z = a + width * float.unit(r0);
            if z * z <= allowance {
                return z;
            }
        } else if width * (b + a) <= 2.0 {
            let d = width * float.unit(r0);
            if d * (d + 2.0 * a) <= allowance {
                return a + d;
            }
        } else {
            let m = 2.0 / (a + (a * a + 4.0).sqrt());
            let d = m * float.exponential(r0);
            if d <= width && (d - m) * (d - m) <= allowance {
                return a + d;
            }
        }
    }
    unreachable!("some attempt succeeds")
}

fn bernoulli(source: &Source, p: f64, i: u64) -> u8 {
    let threshold = (p * (1u64 << 32) as f64).round() as u64;
    u8::from(source.bits32(i) < threshold)
}

fn integer(source: &Source, [first, last]: [i64; 2], i: u64) -> i64 {
    let count = u128::from(last.abs_diff(first)) + 1;
    let mut b = u128::from(source.bits64(i));
    let mut attempt = 0;
    while (b * count) % (1 << 64) < (1 << 64) % count {
        attempt += 1;
        b = long(&source.retry(i, attempt), 0).into();
    }
    (i128::from(first) + ((b * count) >> 64) as i128) as i64
}

/// Elements of `fill` with their positions: the first, some around the carries in the counter, and
/// the last.
fn elements<T: Element>(fill: &Fill) -> Vec<(u64, T)> {
    const LEN: u64 = 300;
    let mut elements = Vec::new();
    // The counter's low half carries at position 2^35 with 64 bits for each element, and at 2^36
    // with 32.
    for start in [0, (1 << 35) - 150, (1 << 36) - 150, u64::MAX - LEN] {
        let mut out = [T::default(); LEN as usize];
        fill.write_from(start, &mut out).unwrap();
        elements.extend((start..start + LEN).zip(out));
    }
    elements
}

/// Compares bits, so that even the sign of a zero counts.
#[track_caller]
fn assert_defined_by<T: Element + Into<f64>>(fill: &Fill, definition: impl Fn(u64) -> f64) {
    for (i, element) in elements::<T>(fill) {
        let bits = element.into().to_bits();
        assert_eq!(bits, definition(i).to_bits(), "element {i} of {fill:?}");
    }
}

fn check_float_type<T: Element + Into<f64>>(of: Type) {
    let key = Key::new(7);
    let source = &Source::new(key);

    // All but the first are so narrow that, in some type, values are clamped.
    for bounds @ [low, high] in [[-1.1, 2.3], [255.1, 258.0], [-1e-44, 1e-44], [-1e-7, 0.0]] {
        assert_defined_by::<T>(&key.uniform(low, high), |i| of.uniform(source, bounds, i));
    }
    for moments @ [mean, std] in [[0.0, 1.0], [0.3, 0.02], [0.0, 1e-40]] {
        assert_defined_by::<T>(&key.normal(mean, std), |i| of.normal(source, moments, i));
    }
    // Each case of `redraw`, and the mirror images of the last two.
    let truncations = [
        [0.1, 0.3, -0.2, 0.7],
        [0.0, 1.0, -0.1, 0.2],
        [0.0, 1.0, 3.0, 3.1],
        [0.0, 1.0, 0.5, 2.0],
        [0.0, 1.0, -1.0, 0.0],
        [1.0, 2.0, f64::NEG_INFINITY, -7.0],
    ];
    for parameters @ [mean, std, low, high] in truncations {
        let fill = key.truncated_normal(mean, std, low, high);
        assert_defined_by::<T>(&fill, |i| of.truncated_normal(source, parameters, i));
    }
    for p in [0.0, 0.1, 0.7, 1.0] {
        assert_defined_by::<T>(&key.dropout(p), |i| of.dropout(source, p, i));
        assert_defined_by::<T>(&key.bernoulli(p), |i| bernoulli(source, p, i).into());
    }
    assert_defined_by::<T>(&key.integers(-9..=99), |i| {
        integer(source, [-9, 99], i) as f64
    });
}

#[test]
fn floats_follow_the_definition() {
    check_float_type::<f16>(Type {
        float: Float::F32,
        convert: |x| f16::from_f32(x as f32).into(),
        decode: |bits| f16::from_bits(bits as u16).into(),
        infinity_bits: f16::INFINITY.to_bits().into(),
    });
    check_float_type::<bf16>(Type {
        float: Float::F32,
        convert: |x| bf16::from_f32(x as f32).into(),
        decode: |bits| bf16::from_bits(bits as u16).into(),
        infinity_bits: bf16::INFINITY.to_bits().into(),
    });
    check_float_type::<f32>(Type {
        float: Float::F32,
        convert: |x| x,
        decode: |bits| f32::from_bits(bits as u32).into(),
        infinity_bits: f32::INFINITY.to_bits().into(),
    });
    check_float_type::<f64>(Type {
        float: Float::F64,
        convert: |x| x,
        decode: f64::from_bits,
        infinity_bits: f64::INFINITY.to_bits(),
    });
}

fn check_integer_type<T: Element + Into<i64>>(first: i64, last: i64) {
    let key = Key::new(7);
    let source = &Source::new(key);
    for (i, element) in elements::<T>(&key.integers(first..=last)) {
        assert_eq!(element.into(), integer(source, [first, last], i));
    }
    for (i, element) in elements::<T>(&key.bernoulli(0.3)) {
        assert_eq!(element.into(), i64::from(bernoulli(source, 0.3, i)));
    }
}

#[test]
fn integers_follow_the_definition() {
    check_integer_type::<u8>(1, 6);
    check_integer_type::<u32>(0, u32::MAX.into());
    check_integer_type::<i16>(-300, 300);
    check_integer_type::<i32>(-5, -5);
    check_integer_type::<i64>(i64::MIN, i64::MAX);
    // Nearly half of these attempts are rejected.
    check_integer_type::<i64>(i64::MIN, 0);
}

#[test]
fn worked_example() {
    let key = Key::new(42);
    assert!(key.to_string().starts_with("c1c648e4d6d52a62"));
    assert_eq!(Source::new(key).key[0], 0xe448c6c1);

    let source = Source::new(key);
    assert_eq!(source.bits32(0), 0xe37b6e82);
    assert_eq!(source.bits32(128), 0x394a7efb);

    let mut out = [0f32; 129];
    key.uniform(0.0, 1.0).write(&mut out).unwrap();
    assert_eq!(out[0], 14_908_270.0 / (1 << 24) as f32);
    assert_eq!(out[0], 0.88860214);

    key.normal(0.0, 1.0).write(&mut out).unwrap();
    assert!((out[0] - 0.1674).abs() < 5e-5);
    assert!((out[128] + 0.4563).abs() < 5e-5);
}
