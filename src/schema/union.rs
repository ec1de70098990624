//! One type for a column whose files disagree, and for a partition key.

use super::{Field, Type, parse};

/// The narrowest type that holds the values of both with no loss. Text holds anything.
pub fn widen(a: &Type, b: &Type) -> Type {
    match (a, b) {
        (Type::Geometry { edges, .. }, _) if a.has_another_crs(b) => {
            Type::Geometry { edges: *edges, crs: Some(Type::UNKNOWN_CRS.to_owned()) }
        }
        _ if a.spells_like(b) && !matches!((a, b), (Type::Interval, Type::Duration(_))) => a.clone(),
        _ if b.spells_like(a) && !matches!((a, b), (Type::Duration(_), Type::Interval)) => b.clone(),
        (Type::Integer { .. } | Type::Decimal { .. }, Type::Integer { .. } | Type::Decimal { .. }) => {
            let holds_both = |ty: &Type| ty.spells_like(a) && ty.spells_like(b);
            [16, 32, 64].map(Type::signed).into_iter().find(holds_both).unwrap_or_else(|| {
                let ((whole_a, scale_a), (whole_b, scale_b)) = (digits(a), digits(b));
                let scale = scale_a.max(scale_b);
                Type::Decimal { precision: whole_a.max(whole_b) + scale, scale }
            })
        }
        (Type::Float { .. }, Type::Float { .. } | Type::Integer { bits: ..=32, .. })
        | (Type::Integer { bits: ..=32, .. }, Type::Float { .. }) => Type::Float { bits: 64 },
        (Type::Time(a), Type::Time(b)) => Type::Time(*a.max(b)),
        (Type::Duration(a), Type::Duration(b)) => Type::Duration(*a.max(b)),
        (&Type::Timestamp { unit, instant }, &Type::Timestamp { unit: other, instant: theirs })
            if instant == theirs =>
        {
            Type::Timestamp { unit: unit.max(other), instant }
        }
        (Type::Date, wall_clock @ Type::Timestamp { instant: false, .. })
        | (wall_clock @ Type::Timestamp { instant: false, .. }, Type::Date) => wall_clock.clone(),
        (Type::Binary { .. }, Type::Binary { .. }) => Type::BINARY,
        (Type::List(a), Type::List(b)) => Type::List(widen(a, b).into()),
        (Type::Map(key_a, a), Type::Map(key_b, b)) => Type::Map(widen(key_a, key_b).into(), widen(a, b).into()),
        (Type::Struct(a), Type::Struct(b)) => {
            let mut fields: Vec<Field> = a.clone();
            for added in b {
                match fields.iter_mut().find(|field| field.name == added.name) {
                    Some(field) => field.ty = widen(&field.ty, &added.ty),
                    None => fields.push(added.clone()),
                }
            }
            Type::Struct(fields)
        }
        _ => Type::TEXT,
    }
}

/// The digits before and after the point.
fn digits(number: &Type) -> (u32, u32) {
    match *number {
        Type::Decimal { precision, scale } => (precision.saturating_sub(scale), scale),
        Type::Integer { bits, signed } => (Type::integer_range(bits, signed).end().ilog10() + 1, 0),
        _ => (0, 0),
    }
}

/// The narrowest type that spells each of `values` as it is.
pub fn narrowest_type<'a>(values: impl Iterator<Item = &'a str>) -> Type {
    let join = |a: Type, b: Type| {
        let wide = widen(&a, &b);
        if wide.spells_like(&a) && wide.spells_like(&b) { wide } else { Type::TEXT }
    };
    values.map(type_of).reduce(join).unwrap_or(Type::TEXT)
}

fn type_of(text: &str) -> Type {
    if matches!(text, "true" | "false") {
        return Type::Boolean;
    }
    if let Some(value) = text.parse::<i64>().ok().filter(|value| value.to_string() == text) {
        return Type::signed(if i32::try_from(value).is_ok() { 32 } else { 64 });
    }
    if text.len() == 10 && !text.starts_with("0000") && parse::moment(text.as_bytes()).is_some() {
        return Type::Date;
    }
    match parse::Number::parse(text.as_bytes()) {
        Some(number)
            if !text.contains(['+', 'e', 'E'])
                && !number.fraction.is_empty()
                && matches!(number.whole, [b'0'] | [b'1'..=b'9', ..])
                && number.whole.len() + number.fraction.len() <= 38
                && !(number.negative && number.scaled(38, number.fraction.len() as u32) == Some(0)) =>
        {
            Type::Decimal {
                precision: (number.whole.len() + number.fraction.len()) as u32,
                scale: number.fraction.len() as u32,
            }
        }
        _ => Type::TEXT,
    }
}
