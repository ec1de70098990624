//! Reads `CREATE TABLE` and SQL types, in the spellings of the common databases.
//!
//! No one `sqlparser` dialect knows them all, so this walks its tokens and takes only names and types.

use sqlparser::dialect::GenericDialect;
use sqlparser::tokenizer::{Token, Tokenizer};

use super::{Field, MAX_DEPTH, Type, Unit};
use crate::report::{Error, Result};

const MAX_DECIMAL_PRECISION: u32 = 1000;

pub fn parse_type(sql: &str) -> Result<Type> {
    let mut tokens = Tokens::new(sql)?;
    let ty = tokens.ty(0)?;
    if tokens.peek(0) == &Token::EOF { Ok(ty) } else { Err(tokens.expected("the end of the type")) }
}

pub fn parse_create_table(sql: &str) -> Result<Vec<Field>> {
    let mut tokens = Tokens::new(sql)?;
    if !tokens.find_create_table() {
        return Err(Error::invalid("expected a CREATE TABLE statement, or the JSON of a schema.json"));
    }
    while !matches!(tokens.peek(0), Token::LParen | Token::EOF) {
        tokens.next();
    }
    let mut fields = tokens.columns()?;
    // Hive declares partition keys apart from the other columns. Spark lists only their names there.
    while !matches!(tokens.peek(0), Token::SemiColon | Token::EOF) {
        if !tokens.words(&["PARTITIONED", "BY"]) {
            tokens.next();
        } else if matches!(tokens.peek(2), Token::Word(_)) {
            fields.extend(tokens.columns()?);
        }
    }
    if tokens.find_create_table() {
        return Err(Error::invalid("there is more than one CREATE TABLE statement"));
    }
    Ok(fields)
}

struct Tokens {
    /// In reverse, so that the next one is the last.
    rest: Vec<Token>,
}

impl Tokens {
    fn new(sql: &str) -> Result<Self> {
        let tokens = Tokenizer::new(&GenericDialect, sql).tokenize().map_err(Error::invalid)?;
        let mut rest = Vec::new();
        for token in tokens.into_iter().rev() {
            match token {
                Token::Whitespace(_) => {}
                Token::ShiftRight => rest.extend([Token::Gt, Token::Gt]),
                token => rest.push(token),
            }
        }
        Ok(Self { rest })
    }

    fn peek(&self, ahead: usize) -> &Token {
        self.rest.iter().rev().nth(ahead).unwrap_or(&Token::EOF)
    }

    fn next(&mut self) -> Token {
        self.rest.pop().unwrap_or(Token::EOF)
    }

    fn expected(&self, what: &str) -> Error {
        Error::invalid(format_args!("expected {what}, found {}", self.peek(0)))
    }

    fn take(&mut self, token: &Token) -> bool {
        self.rest.pop_if(|next| next == token).is_some()
    }

    fn expect(&mut self, token: &Token) -> Result<()> {
        if self.take(token) { Ok(()) } else { Err(self.expected(&token.to_string())) }
    }

    fn is_word(&self, ahead: usize, expected: &str) -> bool {
        matches!(self.peek(ahead), Token::Word(word) if word.quote_style.is_none() && word.value.eq_ignore_ascii_case(expected))
    }

    fn words(&mut self, words: &[&str]) -> bool {
        let found = words.iter().enumerate().all(|(ahead, word)| self.is_word(ahead, word));
        if found {
            self.rest.truncate(self.rest.len() - words.len());
        }
        found
    }

    fn find_create_table(&mut self) -> bool {
        while self.peek(0) != &Token::EOF {
            // Words such as OR REPLACE, EXTERNAL or TEMPORARY may come between.
            if self.is_word(0, "CREATE") && (1..5).any(|ahead| self.is_word(ahead, "TABLE")) {
                return true;
            }
            self.next();
        }
        false
    }

    fn columns(&mut self) -> Result<Vec<Field>> {
        self.expect(&Token::LParen)?;
        let mut fields = Vec::new();
        while !self.take(&Token::RParen) {
            if !self.at_table_constraint() {
                fields.push(self.field(0)?);
            }
            self.skip_to_next_column()?;
        }
        Ok(fields)
    }

    fn at_table_constraint(&self) -> bool {
        let is_any = |words: &[&str]| words.iter().any(|word| self.is_word(0, word));
        // `key INT` and `key VARCHAR(9)` are columns; `KEY (a)` and `KEY name (a)` are not.
        let lists_columns = |at| self.peek(at) == &Token::LParen && !matches!(self.peek(at + 1), Token::Number(..));
        let nested_type = ["ROW", "STRUCT", "MAP", "ARRAY"].iter().any(|word| self.is_word(1, word));
        is_any(&["CONSTRAINT"])
            || is_any(&["PRIMARY", "FOREIGN", "UNIQUE", "FULLTEXT"]) && self.is_word(1, "KEY")
            || is_any(&["UNIQUE", "CHECK", "KEY", "INDEX"])
                && (self.peek(1) == &Token::LParen || lists_columns(2) && !nested_type)
    }

    fn skip_to_next_column(&mut self) -> Result<()> {
        let mut depth = 0_usize;
        loop {
            match self.peek(0) {
                Token::EOF => return Err(self.expected(")")),
                Token::RParen if depth == 0 => return Ok(()),
                Token::LParen | Token::LBracket => depth += 1,
                Token::RParen | Token::RBracket => depth = depth.saturating_sub(1),
                _ => {}
            }
            if self.next() == Token::Comma && depth == 0 {
                return Ok(());
            }
        }
    }

    fn field(&mut self, depth: usize) -> Result<Field> {
        let bracketed = self.take(&Token::LBracket);
        let mut parts = Vec::new();
        while let Token::Word(word) = self.peek(0)
            && (bracketed || parts.is_empty())
        {
            parts.push(word.value.clone());
            self.next();
        }
        if parts.is_empty() || bracketed && !self.take(&Token::RBracket) {
            return Err(self.expected("a column name"));
        }
        let name = parts.join(" ");
        self.take(&Token::Colon);
        let ty = self.ty(depth).map_err(|error| error.in_column(&name))?;
        Ok(Field { name, ty })
    }

    fn ty(&mut self, mut depth: usize) -> Result<Type> {
        let too_deep = || Error::invalid(format_args!("the type nests more than {MAX_DEPTH} levels deep"));
        if depth > MAX_DEPTH {
            return Err(too_deep());
        }
        let Token::Word(word) = self.peek(0) else { return Err(self.expected("a type")) };
        let name = word.value.to_ascii_uppercase();
        self.next();
        let mut ty = match name.as_str() {
            "ARRAY" | "LIST" => self.enclosed(|tokens| Ok(Type::List(tokens.ty(depth + 1)?.into())))?,
            "MAP" => self.enclosed(|tokens| {
                let key = tokens.ty(depth + 1)?;
                tokens.expect(&Token::Comma)?;
                Ok(Type::Map(key.into(), tokens.ty(depth + 1)?.into()))
            })?,
            "ROW" | "STRUCT" => self.enclosed(|tokens| {
                let mut fields = vec![tokens.field(depth + 1)?];
                while tokens.take(&Token::Comma) {
                    fields.push(tokens.field(depth + 1)?);
                }
                Ok(Type::Struct(fields))
            })?,
            scalar => self.scalar(scalar)?,
        };
        loop {
            let suffix_word = self.words(&["ARRAY"]);
            if self.take(&Token::LBracket) {
                self.rest.pop_if(|next| matches!(next, Token::Number(..)));
                self.expect(&Token::RBracket)?;
            } else if !suffix_word {
                return Ok(ty);
            }
            depth += 1;
            if depth > MAX_DEPTH {
                return Err(too_deep());
            }
            ty = Type::List(ty.into());
        }
    }

    fn enclosed(&mut self, inside: impl FnOnce(&mut Self) -> Result<Type>) -> Result<Type> {
        let close =
            if self.take(&Token::Lt) { Token::Gt } else { self.expect(&Token::LParen).map(|()| Token::RParen)? };
        let ty = inside(self)?;
        self.words(&["NOT", "NULL"]);
        self.expect(&close).map(|()| ty)
    }

    /// The numbers in `(10, 2)`. Words, as in `VARCHAR(MAX)`, are passed over.
    fn arguments(&mut self) -> Result<Vec<u32>> {
        let mut numbers = Vec::new();
        if self.take(&Token::LParen) {
            while !self.take(&Token::RParen) {
                match self.next() {
                    Token::Number(digits, _) => numbers.push(digits.parse().map_err(Error::invalid)?),
                    Token::Comma | Token::Word(_) | Token::SingleQuotedString(_) => {}
                    other => return Err(Error::invalid(format_args!("unexpected {other} in a type"))),
                }
            }
        }
        Ok(numbers)
    }

    fn scalar(&mut self, name: &str) -> Result<Type> {
        _ = self.words(&["PRECISION"]) || self.words(&["VARYING"]);
        let day_time = name == "INTERVAL" && self.words(&["DAY", "TO", "SECOND"]);
        let arguments = self.arguments()?;
        let first = arguments.first().copied();
        let unit =
            || Unit::holding(first.unwrap_or(6)).ok_or_else(|| Error::invalid("a time has at most 9 fraction digits"));
        let signed = !self.words(&["UNSIGNED"]);
        let zoned = self.words(&["WITH", "TIME", "ZONE"]) || self.words(&["WITH", "LOCAL", "TIME", "ZONE"]);
        self.words(&["WITHOUT", "TIME", "ZONE"]);
        let integer = |bits, signed| Type::Integer { bits, signed };
        Ok(match name {
            "BOOLEAN" | "BOOL" => Type::Boolean,
            "TINYINT" | "INT1" | "BYTE" => integer(8, signed),
            "SMALLINT" | "INT2" | "SHORT" | "SMALLSERIAL" => integer(16, signed),
            "INTEGER" | "INT" | "INT4" | "MEDIUMINT" | "SERIAL" => integer(32, signed),
            "BIGINT" | "INT8" | "INT64" | "LONG" | "BIGSERIAL" => integer(64, signed),
            "UTINYINT" => integer(8, false),
            "USMALLINT" => integer(16, false),
            "UINTEGER" => integer(32, false),
            "UBIGINT" => integer(64, false),
            "REAL" | "FLOAT4" => Type::Float { bits: 32 },
            "FLOAT" if first.is_some_and(|bits| bits <= 24) => Type::Float { bits: 32 },
            "DOUBLE" | "FLOAT" | "FLOAT8" | "FLOAT64" => Type::Float { bits: 64 },
            "DECIMAL" | "NUMERIC" | "DEC" | "NUMBER" => match (first, arguments.get(1).copied().unwrap_or(0)) {
                (Some(precision @ 1..=MAX_DECIMAL_PRECISION), scale) if scale <= precision => {
                    Type::Decimal { precision, scale }
                }
                _ => {
                    return Err(Error::invalid(format_args!(
                        "{name} needs a precision from 1 to {MAX_DECIMAL_PRECISION} and a scale no larger, as in {name}(10,2)"
                    )));
                }
            },
            "CHAR" | "CHARACTER" | "VARCHAR" | "VARCHAR2" | "NCHAR" | "NVARCHAR" | "STRING" => {
                Type::Text { max_chars: first }
            }
            "TEXT" | "MEDIUMTEXT" | "LONGTEXT" | "CLOB" | "ENUM" => Type::TEXT,
            "BINARY" | "VARBINARY" | "BYTEA" | "BLOB" | "BYTES" => Type::Binary { max_bytes: first },
            "JSON" | "JSONB" => Type::Json,
            "UUID" => Type::Uuid,
            "DATE" => Type::Date,
            "TIME" => Type::Time(unit()?),
            "TIMESTAMP" | "DATETIME" | "DATETIME2" | "TIMESTAMP_NTZ" => {
                Type::Timestamp { unit: unit()?, instant: zoned }
            }
            "TIMESTAMPTZ" | "TIMESTAMP_TZ" | "TIMESTAMP_LTZ" => Type::Timestamp { unit: unit()?, instant: true },
            "TIMESTAMP_MS" => Type::Timestamp { unit: Unit::Millis, instant: false },
            "TIMESTAMP_NS" => Type::Timestamp { unit: Unit::Nanos, instant: false },
            "INTERVAL" if day_time && first == Some(0) => Type::Duration(Unit::Seconds),
            "INTERVAL" if day_time => Type::Duration(unit()?),
            "INTERVAL" => Type::Interval,
            "GEOMETRY" => Type::Geometry { edges: None, crs: None },
            "GEOGRAPHY" => Type::Geometry { edges: Some(Default::default()), crs: None },
            "VARIANT" => Type::Variant,
            _ => return Err(Error::invalid(format_args!("the type {name} is not known"))),
        })
    }
}
