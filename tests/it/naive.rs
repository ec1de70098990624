//! Random tables, and the slow, obvious renderer that judges the fast one. It works from the values
//! that went in, and shares no code with the product.

use std::sync::Arc;

use arrow::array::*;
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::{Field, Fields, i256};
use chrono::{DateTime, Datelike};
use fastrand::Rng;
use parquet::basic::{Compression, Encoding};
use parquet::file::properties::{WriterProperties, WriterVersion};

#[derive(Clone, Debug)]
pub enum Cell {
    Null,
    /// Stands bare in JSON.
    Bare(String),
    Text(String),
    List(Vec<Cell>),
    Object(Vec<(String, Cell)>),
}

impl Cell {
    fn json(&self) -> String {
        let quoted = |text: &str| serde_json::to_string(text).unwrap();
        match self {
            Self::Null => "null".into(),
            Self::Bare(text) => text.clone(),
            Self::Text(text) => quoted(text),
            Self::List(cells) => format!("[{}]", Vec::from_iter(cells.iter().map(Self::json)).join(",")),
            Self::Object(fields) => {
                format!(
                    "{{{}}}",
                    Vec::from_iter(fields.iter().map(|(name, cell)| quoted(name) + ":" + &cell.json())).join(",")
                )
            }
        }
    }

    fn text(&self) -> Option<String> {
        match self {
            Self::Null => None,
            Self::Bare(text) | Self::Text(text) => Some(text.clone()),
            nested => Some(nested.json()),
        }
    }
}

pub struct Table {
    pub names: Vec<String>,
    pub columns: Vec<Vec<Cell>>,
    pub arrays: Vec<ArrayRef>,
}

impl Table {
    pub fn random(rng: &mut Rng, rows: usize) -> Self {
        let (arrays, columns): (Vec<_>, Vec<_>) = (0..rng.usize(1..7)).map(|_| column(rng, rows, 0)).unzip();
        Self { names: (0..columns.len()).map(|position| format!("c{position}")).collect(), columns, arrays }
    }

    /// With random pages, row groups, codec and encodings.
    pub fn parquet(&self, rng: &mut Rng, rows: std::ops::Range<usize>) -> Vec<u8> {
        use Compression::*;
        use arrow::datatypes::DataType as Arrow;
        let codecs = [
            UNCOMPRESSED,
            SNAPPY,
            LZ4,
            LZ4_RAW,
            ZSTD(Default::default()),
            GZIP(Default::default()),
            BROTLI(Default::default()),
        ];
        let mut properties = WriterProperties::builder()
            .set_compression(rng.choice(codecs).unwrap())
            .set_writer_version(if rng.bool() { WriterVersion::PARQUET_1_0 } else { WriterVersion::PARQUET_2_0 })
            .set_dictionary_enabled(rng.bool())
            .set_dictionary_page_size_limit(rng.choice([64, 1 << 20]).unwrap())
            .set_write_batch_size(rng.choice([3, 40, 1024]).unwrap())
            .set_data_page_row_count_limit(rng.choice([5, 70, 20_000]).unwrap())
            .set_max_row_group_row_count(rng.choice([37, 300, 1 << 20]));
        for (name, array) in self.names.iter().zip(&self.arrays) {
            let encoding = match array.data_type() {
                Arrow::Int32 | Arrow::Int64 | Arrow::Float32 | Arrow::Float64 => Encoding::BYTE_STREAM_SPLIT,
                Arrow::Utf8 | Arrow::Binary => Encoding::DELTA_LENGTH_BYTE_ARRAY,
                _ => continue,
            };
            if rng.u8(..4) == 0 {
                properties = properties.set_column_encoding(name.as_str().into(), encoding);
            }
        }
        let columns = self
            .names
            .iter()
            .map(String::as_str)
            .zip(self.arrays.iter().map(|array| array.slice(rows.start, rows.len())));
        crate::sample::parquet_of(columns.collect(), properties.build())
    }

    /// `format` is an extension: csv, tsv, jsonl or txt.
    pub fn render(&self, format: &str, picked: &[usize]) -> String {
        let field = |cell: &Cell| match (format, cell.text()) {
            ("csv", None) if picked.len() == 1 => "\"\"".to_owned(),
            (_, None) => String::new(),
            ("csv", Some(text)) => {
                let forced = ["", "\\N", "\\."].contains(&&*text)
                    || text.starts_with([' ', '\t'])
                    || text.ends_with([' ', '\t']);
                let style = if forced { csv::QuoteStyle::Always } else { csv::QuoteStyle::Necessary };
                let mut writer = csv::WriterBuilder::new()
                    .quote_style(style)
                    .terminator(csv::Terminator::CRLF)
                    .from_writer(Vec::new());
                writer.write_record([text]).unwrap();
                String::from_utf8(writer.into_inner().unwrap()).unwrap().strip_suffix("\r\n").unwrap().to_owned()
            }
            (_, Some(text)) => {
                text.replace('\\', "\\\\").replace('\t', "\\t").replace('\n', "\\n").replace('\r', "\\r")
            }
        };
        let line = |cells: Vec<Cell>| match format {
            "jsonl" => {
                Cell::Object(picked.iter().map(|column| self.names[*column].clone()).zip(cells).collect()).json() + "\n"
            }
            _ => Vec::from_iter(cells.iter().map(field)).join(if format == "csv" { "," } else { "\t" }) + "\n",
        };
        let header = matches!(format, "csv" | "tsv")
            .then(|| picked.iter().map(|column| Cell::Text(self.names[*column].clone())).collect());
        let rows = (0..self.columns[0].len())
            .map(|row| picked.iter().map(|column| self.columns[*column][row].clone()).collect());
        header.into_iter().chain(rows).map(line).collect()
    }
}

/// Of any size, with small numbers as likely as large ones.
fn integer(rng: &mut Rng, bits: u32) -> i128 {
    rng.i128(..) >> (128 - rng.u32(1..=bits))
}

fn string(rng: &mut Rng) -> String {
    let pieces = [
        "a",
        "b",
        "word",
        " ",
        "\t",
        ",",
        "\"",
        "\n",
        "\r",
        "\\",
        "\\N",
        "\\.",
        "é",
        "雪",
        "\u{1}",
        "plain text that runs on for a while",
    ];
    let (count, kinds) = (rng.choice([0, 1, 1, 2, 5, 40]).unwrap(), rng.choice([3, pieces.len()]).unwrap());
    (0..count).map(|_| pieces[rng.usize(..kinds)]).collect()
}

fn decimal(unscaled: String, scale: usize) -> Cell {
    let digits = format!("{:0>1$}", unscaled.trim_start_matches('-'), scale + 1);
    let (whole, fraction) = digits.split_at(digits.len() - scale);
    Cell::Bare(format!(
        "{}{whole}{}{fraction}",
        if unscaled.starts_with('-') { "-" } else { "" },
        if scale > 0 { "." } else { "" }
    ))
}

fn float(value: impl zmij::Float + Into<f64> + Copy) -> Cell {
    let text = zmij::Buffer::new().format(value).to_owned();
    if value.into().is_finite() { Cell::Bare(text) } else { Cell::Text(text) }
}

fn moment(count: i64, digits: u32, format: &str) -> String {
    let (seconds, fraction) = (count.div_euclid(10_i64.pow(digits)), count.rem_euclid(10_i64.pow(digits)));
    let at = DateTime::from_timestamp(seconds, 0).unwrap();
    let year = format!("{}{:04}", if at.year() < 0 { "-" } else { "" }, at.year().abs());
    at.format(format)
        .to_string()
        .replace("YEAR", &year)
        .replace("FRACTION", &format!("{fraction:00$}", digits as usize))
}

/// Some columns repeat a few values, so that dictionaries matter.
fn leaf<T: Clone, A: Array + 'static>(
    rng: &mut Rng,
    valid: &[bool],
    mut value: impl FnMut(&mut Rng) -> T,
    cell: impl Fn(T) -> Cell,
    array: impl FnOnce(Vec<Option<T>>) -> A,
) -> (ArrayRef, Vec<Cell>) {
    let pool: Vec<T> = (0..rng.choice([1, 9, valid.len() + 1]).unwrap()).map(|_| value(rng)).collect();
    let values: Vec<_> = valid.iter().map(|valid| valid.then(|| rng.choice(&pool).unwrap().clone())).collect();
    (Arc::new(array(values.clone())), values.into_iter().map(|value| value.map_or(Cell::Null, &cell)).collect())
}

fn column(rng: &mut Rng, rows: usize, depth: usize) -> (ArrayRef, Vec<Cell>) {
    let null_share = rng.choice([0.0, 0.0, 0.1, 0.9, 1.0]).unwrap();
    let valid: Vec<bool> = (0..rows).map(|_| rng.f64() >= null_share).collect();
    fn bare(value: impl ToString) -> Cell {
        Cell::Bare(value.to_string())
    }
    let stamp = |digits, suffix: &'static str| {
        move |count| Cell::Text(moment(count, digits, "YEAR-%m-%d %H:%M:%S.FRACTION") + suffix)
    };
    match rng.u8(..if depth < 3 { 24 } else { 18 }) {
        0 => leaf(rng, &valid, Rng::bool, bare, BooleanArray::from),
        1 => leaf(rng, &valid, |rng| integer(rng, 32) as i32, bare, Int32Array::from),
        2 => leaf(rng, &valid, |rng| integer(rng, 64) as i64, bare, Int64Array::from),
        3 => leaf(rng, &valid, |rng| integer(rng, 64) as u64, bare, UInt64Array::from),
        4 => leaf(rng, &valid, |rng| integer(rng, 32) as u32, bare, UInt32Array::from),
        5 => leaf(rng, &valid, |rng| f32::from_bits(rng.u32(..)), float, Float32Array::from),
        6 => leaf(
            rng,
            &valid,
            |rng| [f64::from_bits(rng.u64(..)), f64::NAN, f64::NEG_INFINITY, -0.0, rng.f64()][rng.usize(..5)],
            float,
            Float64Array::from,
        ),
        7 => leaf(
            rng,
            &valid,
            |rng| integer(rng, 32) as f64 / if rng.u8(..20) == 0 { 1000.0 } else { 100.0 },
            float,
            Float64Array::from,
        ),
        8 | 9 => {
            let precision = rng.u8(1..=38);
            let scale = rng.u8(..=precision);
            let array =
                |values| Decimal128Array::from(values).with_precision_and_scale(precision, scale as i8).unwrap();
            leaf(
                rng,
                &valid,
                |rng| integer(rng, 128) % 10_i128.pow(precision.into()),
                |value| decimal(value.to_string(), scale.into()),
                array,
            )
        }
        10 => {
            let value = |rng: &mut Rng| i256::from_i128(integer(rng, 120)) * i256::from_i128(integer(rng, 120));
            let array = |values| Decimal256Array::from(values).with_precision_and_scale(76, 40).unwrap();
            leaf(rng, &valid, value, |value| decimal(value.to_string(), 40), array)
        }
        11 => leaf(
            rng,
            &valid,
            |rng| integer(rng, 26) as i32,
            |days| Cell::Text(moment(i64::from(days) * 86_400, 0, "YEAR-%m-%d")),
            Date32Array::from,
        ),
        12 => leaf(
            rng,
            &valid,
            |rng| rng.i64(0..86_400_000_000),
            |micros| Cell::Text(moment(micros, 6, "%H:%M:%S.FRACTION")),
            Time64MicrosecondArray::from,
        ),
        13 if rng.bool() => {
            leaf(rng, &valid, |rng| integer(rng, 52) as i64, stamp(3, ""), TimestampMillisecondArray::from)
        }
        13 => leaf(
            rng,
            &valid,
            |rng| integer(rng, 64) as i64,
            stamp(9, "Z"),
            |values| TimestampNanosecondArray::from(values).with_timezone("+00:00"),
        ),
        14 => leaf(rng, &valid, |rng| integer(rng, 62) as i64, stamp(6, ""), TimestampMicrosecondArray::from),
        15 => {
            let value = |rng: &mut Rng| (0..rng.usize(..9)).map(|_| rng.u8(..)).collect::<Vec<u8>>();
            leaf(rng, &valid, value, |bytes| Cell::Text(format!("\\x{}", hex::encode(bytes))), BinaryArray::from_iter)
        }
        16 | 17 => leaf(rng, &valid, string, Cell::Text, StringArray::from),
        18 | 19 => structs(rng, &valid, depth),
        kind => sequences(rng, &valid, depth, kind == 20),
    }
}

fn field_of(name: &str, array: &ArrayRef) -> Field {
    Field::new(name, array.data_type().clone(), array.null_count() > 0)
}

fn structs(rng: &mut Rng, valid: &[bool], depth: usize) -> (ArrayRef, Vec<Cell>) {
    let names = &["a", "say \"b\"", "c"][..rng.usize(1..=3)];
    let (arrays, cells): (Vec<_>, Vec<_>) = names.iter().map(|_| column(rng, valid.len(), depth + 1)).unzip();
    let fields: Fields = names.iter().zip(&arrays).map(|(name, array)| field_of(name, array)).collect();
    let object = |row: usize| {
        Cell::Object(names.iter().zip(&cells).map(|(name, cells)| (name.to_string(), cells[row].clone())).collect())
    };
    let cells = (0..valid.len()).map(|row| if valid[row] { object(row) } else { Cell::Null }).collect();
    (Arc::new(StructArray::new(fields, arrays, Some(NullBuffer::from(valid)))), cells)
}

fn sequences(rng: &mut Rng, valid: &[bool], depth: usize, is_map: bool) -> (ArrayRef, Vec<Cell>) {
    let lengths: Vec<usize> = valid
        .iter()
        .map(|valid| usize::from(*valid) * if rng.u8(..) == 0 && depth == 0 { 1500 } else { rng.usize(..4) })
        .collect();
    let (values, elements) = column(rng, lengths.iter().sum(), depth + 1);
    let mut elements = elements.into_iter().enumerate();
    let cells = valid.iter().zip(&lengths).map(|(valid, len)| match (valid, elements.by_ref().take(*len)) {
        (false, _) => Cell::Null,
        (_, elements) if is_map => Cell::Object(elements.map(|(key, cell)| (key.to_string(), cell)).collect()),
        (_, elements) => Cell::List(elements.map(|(_, cell)| cell).collect()),
    });
    let cells = cells.collect();
    let (offsets, nulls) = (OffsetBuffer::from_lengths(lengths), Some(NullBuffer::from(valid)));
    if !is_map {
        return (Arc::new(ListArray::new(field_of("element", &values).into(), offsets, values, nulls)), cells);
    }
    let keys: ArrayRef = Arc::new(Int32Array::from_iter_values(0..values.len() as i32));
    let entries =
        StructArray::new(vec![field_of("key", &keys), field_of("value", &values)].into(), vec![keys, values], None);
    (
        Arc::new(MapArray::new(
            Field::new("entries", entries.data_type().clone(), false).into(),
            offsets,
            entries,
            nulls,
            false,
        )),
        cells,
    )
}
