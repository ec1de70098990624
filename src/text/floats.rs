//! Floats as the shortest digits that read back as the same value, spelled as `zmij` does.

use super::digits::{ZEROS, put, with_sign};

/// The doubles that have no exponent in their text, short of the very largest.
const EVERYDAY: std::ops::Range<f64> = 1e-5..1e15;
const FRACTION_BITS: u32 = 60;
/// How many doubles are spelled together.
pub const AT_ONCE: usize = 64;

/// For a double's last place 2^-i: the power of ten that scales it to between 1 and 10, and the result
/// with [`FRACTION_BITS`]. In this range, that is exact.
static SCALES: [(u64, u8); 70] = {
    let (mut scales, mut place) = ([(0, 0); 70], 1);
    while place < scales.len() {
        let power = (1_u128 << place).ilog10() + 1;
        scales[place] = (5_u64.pow(power) << (FRACTION_BITS + power - place as u32), power as u8);
        place += 1;
    }
    scales
};

/// JSON has no bare word for NaN or infinity.
#[inline(never)]
pub fn any<F: zmij::Float + Into<f64> + Copy>(value: F, in_json: bool, out: &mut [u8]) -> usize {
    let mut buffer = zmij::Buffer::new();
    let (text, quotes) = (buffer.format(value).as_bytes(), usize::from(in_json && !value.into().is_finite()));
    out[0] = b'"';
    out[quotes..quotes + text.len()].copy_from_slice(text);
    out[quotes + text.len()] = b'"';
    text.len() + 2 * quotes
}

/// Writes a few doubles with the same text as [`any`], in less time.
///
/// That branches on a value's size, which is mispredicted for half of any column of measurements, and
/// each of its steps waits for the last. Here each step is taken for all the values in turn, with no
/// branch for an everyday value, and the digits are made in vector registers.
pub struct Doubles<'a> {
    values: &'a [[u8; 8]],
    /// The first sixteen of each value's seventeen digits.
    leading: [[u64; 2]; AT_ONCE],
    last: [u8; AT_ONCE],
    /// How many of the digits follow the point, or 0 for a value that is not everyday.
    fraction_digits: [u8; AT_ONCE],
}

impl<'a> Doubles<'a> {
    #[inline(never)]
    pub fn new(values: &'a [[u8; 8]]) -> Self {
        let (mut eights, mut last, mut fraction_digits) = ([[0; 2]; AT_ONCE], [0; AT_ONCE], [0; AT_ONCE]);
        let mut all_digits = [0; AT_ONCE];
        for ((value, digits), fraction) in values.iter().zip(&mut all_digits).zip(&mut fraction_digits) {
            let size = f64::from_le_bytes(*value).abs();
            let stored = size.to_bits() & ((1 << 52) - 1);
            // Below a power of two, doubles lie twice as close, which `shortest` does not allow for.
            if (EVERYDAY.start.to_bits()..EVERYDAY.end.to_bits()).contains(&size.to_bits()) && stored != 0 {
                (*digits, *fraction) = shortest(stored | 1 << 52, 1075 - (size.to_bits() >> 52) as usize);
            } else if size == 0.0 || size == 1.0 {
                (*digits, *fraction) = (size as u64 * 10_u64.pow(16), 16);
            }
        }
        for ((digits, eights), last) in all_digits[..values.len()].iter().zip(&mut eights).zip(&mut last) {
            let (first, rest) = (digits / 1_000_000_000, (digits % 1_000_000_000) as u32);
            (*eights, *last) = ([first as u32, rest / 10], (rest % 10) as u8);
        }
        // Plain loops over narrow integers, which the compiler turns into vector code.
        let (mut fours, mut twos, mut ones) = ([0_u32; 2 * AT_ONCE], [0_u32; 4 * AT_ONCE], [0_u16; 8 * AT_ONCE]);
        for (eight, halves) in eights[..values.len()].as_flattened().iter().zip(&mut fours) {
            *halves = (eight / 10_000) | (eight % 10_000) << 16;
        }
        for (four, halves) in bytemuck::cast_slice::<_, u16>(&fours[..2 * values.len()]).iter().zip(&mut twos) {
            *halves = u32::from(four / 100) | u32::from(four % 100) << 16;
        }
        for (two, halves) in bytemuck::cast_slice::<_, u16>(&twos[..4 * values.len()]).iter().zip(&mut ones) {
            *halves = (two / 10) | (two % 10) << 8;
        }
        Self { values, leading: bytemuck::cast(ones), last, fraction_digits }
    }

    #[inline(always)]
    pub fn write(&self, position: usize, in_json: bool, out: &mut [u8]) -> usize {
        let (value, position) = (f64::from_le_bytes(self.values[position]), position % AT_ONCE);
        match self.fraction_digits[position] {
            0 => any(value, in_json, out),
            fraction_digits => with_sign(
                value.is_sign_negative(),
                out,
                #[inline(always)]
                |out| place_point(self.leading[position], self.last[position], fraction_digits.into(), out),
            ),
        }
    }
}

/// Seventeen digits and how many of them follow the point, for `significand` times 2^-`place`.
#[inline(always)]
fn shortest(significand: u64, place: usize) -> (u64, u8) {
    const ONE: u64 = 1 << FRACTION_BITS;
    let (spacing, power) = SCALES[place];
    let scaled = u128::from(significand) * u128::from(spacing);
    let (whole, fraction) = ((scaled >> FRACTION_BITS) as u64, scaled as u64 % ONE);
    // Neighbouring doubles are under ten apart, so at most one multiple of ten reads back as this one.
    // It is then the shortest. Otherwise the nearest integer is.
    let (tens, above_tens) = (whole / 10 * 10, whole % 10 * ONE + fraction);
    let nearest = whole + u64::from(fraction + whole % 2 > ONE / 2);
    let digits = std::hint::select_unpredictable(above_tens <= spacing / 2, tens, nearest);
    let digits = std::hint::select_unpredictable(10 * ONE - above_tens <= spacing / 2, tens + 10, digits);
    let is_short = digits < 10_u64.pow(16);
    (std::hint::select_unpredictable(is_short, digits * 10, digits), power + u8::from(is_short))
}

#[inline(always)]
fn place_point([first, middle]: [u64; 2], last: u8, fraction_digits: usize, out: &mut [u8]) -> usize {
    let out: &mut [u8; 32] = out.first_chunk_mut().expect("a cell has room for a float");
    let used_bits = 128 - (u128::from(middle) << 64 | u128::from(first)).leading_zeros() as usize;
    let significant = std::hint::select_unpredictable(last == 0, used_bits.div_ceil(8), 17);
    let (zeros, whole) = (fraction_digits.saturating_sub(16) % 8, 17 - fraction_digits.min(16));
    // All digits go one place too far right, which is where those after the point belong.
    put(first | ZEROS, &mut out[zeros + 1..]);
    put(middle | ZEROS, &mut out[zeros + 9..]);
    out[zeros + 17] = b'0' + last;
    if whole < 8 {
        let (text, before_point) = (first << (8 * zeros) | ZEROS, (1 << (8 * whole)) - 1);
        put(text & before_point | u64::from(b'.') << (8 * whole) | (text & !before_point) << 8, out);
    } else {
        out.copy_within(1..=whole, 0);
        out[whole] = b'.';
    }
    (zeros + significant).max(whole + 1) + 1
}
