//! `cjson.decode`. Unlike a strict parser, it takes strings of any bytes, and `inf`, `nan` and hex.

use mlua::{Lua, Value};

use super::{MAX_DEPTH, Settings, Switch};
use crate::fiber::fail;

pub(super) fn decode(lua: &Lua, text: &[u8], settings: Settings) -> mlua::Result<Value> {
    let mut parser = Parser { lua, text, settings, start: 0, end: 0 };
    let first = parser.token()?;
    let value = parser.value(first, 0)?;
    match parser.token()? {
        Token::End => Ok(value),
        other => parser.unexpected("the end", &other),
    }
}

enum Token {
    Mark(u8),
    Scalar(Value),
    Invalid(&'static str),
    End,
}

struct Parser<'a> {
    lua: &'a Lua,
    text: &'a [u8],
    settings: Settings,
    /// Where the last token began, or where it went wrong.
    start: usize,
    end: usize,
}

impl Parser<'_> {
    fn value(&mut self, first: Token, depth: usize) -> mlua::Result<Value> {
        let (closer, expected) = match first {
            Token::Scalar(value) => return Ok(value),
            Token::Mark(b'[') => (b']', "comma or array end"),
            Token::Mark(b'{') => (b'}', "comma or object end"),
            other => return self.unexpected("value", &other),
        };
        let depth = depth + 1;
        if depth > self.settings.decode_max_depth.min(MAX_DEPTH) {
            let at = self.end;
            let why = format!("Found too many nested data structures ({depth}) at character {at}");
            return fail(self.lua, why);
        }
        let (table, mut next) = (self.lua.create_table()?, self.token()?);
        if matches!(next, Token::Mark(mark) if mark == closer) {
            return Ok(Value::Table(table));
        }
        for index in 1_u64.. {
            let mut key = Value::Number(index as f64);
            if closer == b'}' {
                key = self.key(next)?;
                next = self.token()?;
            }
            table.raw_set(key, self.value(next, depth)?)?;
            next = match self.token()? {
                Token::Mark(b',') => self.token()?,
                Token::Mark(mark) if mark == closer => break,
                other => return self.unexpected(expected, &other),
            };
        }
        Ok(Value::Table(table))
    }

    /// Also takes the colon behind it.
    fn key(&mut self, first: Token) -> mlua::Result<Value> {
        let Token::Scalar(key @ Value::String(_)) = first else {
            return self.unexpected("object key string", &first);
        };
        match self.token()? {
            Token::Mark(b':') => Ok(key),
            other => self.unexpected("colon", &other),
        }
    }

    fn token(&mut self) -> mlua::Result<Token> {
        let rest = self.text[self.end..].trim_ascii_start();
        self.start = self.text.len() - rest.len();
        self.end = self.text.len().min(self.start + 1);
        Ok(match rest.first() {
            None => Token::End,
            Some(&mark) if b"[]{}:,".contains(&mark) => Token::Mark(mark),
            Some(b'"') => match self.string() {
                Ok(bytes) => Token::Scalar(Value::String(self.lua.create_string(bytes)?)),
                Err(why) => Token::Invalid(why),
            },
            Some(_) => {
                let is_in_word = |byte: &&u8| byte.is_ascii_alphanumeric() || b"+-.".contains(byte);
                self.end = self.start + rest.iter().take_while(is_in_word).count();
                self.word().map_or(Token::Invalid("invalid token"), Token::Scalar)
            }
        })
    }

    fn word(&self) -> Option<Value> {
        let word = str::from_utf8(&self.text[self.start..self.end]).ok()?;
        let (sign, digits) = word.strip_prefix('-').map_or((1.0, word), |digits| (-1.0, digits));
        let is_strict = match digits.as_bytes() {
            [b'0', b'0'..=b'9' | b'x' | b'X', ..] => false,
            digits => digits.first().is_some_and(u8::is_ascii_digit),
        };
        Some(match word {
            "true" => Value::Boolean(true),
            "false" => Value::Boolean(false),
            "null" => Value::NULL,
            _ if !is_strict && self.settings.decodes_invalid_numbers == Switch::Off => return None,
            _ if let Some(hex) = digits.strip_prefix("0x").or(digits.strip_prefix("0X")) => {
                Value::Number(sign * u64::from_str_radix(hex, 16).ok()? as f64)
            }
            _ => Value::Number(word.parse().ok()?),
        })
    }

    fn string(&mut self) -> Result<Vec<u8>, &'static str> {
        let (opening, mut bytes) = (self.start, Vec::new());
        loop {
            self.start = self.end;
            self.end += match self.text[self.end..] {
                [] | [0, ..] => return Err("unexpected end of string"),
                [b'"', ..] => break,
                [b'\\', b'u', ..] => {
                    let escape = unescape(&self.text[self.end..]);
                    let (letter, len) = escape.ok_or("invalid unicode escape code")?;
                    bytes.extend(letter.encode_utf8(&mut [0; 4]).bytes());
                    len
                }
                [b'\\', ref rest @ ..] => {
                    let known = b"\"\\/bfnrt".iter().position(|it| Some(it) == rest.first());
                    bytes.push(b"\"\\/\x08\x0c\n\r\t"[known.ok_or("invalid escape code")?]);
                    2
                }
                [byte, ..] => {
                    bytes.push(byte);
                    1
                }
            };
        }
        (self.start, self.end) = (opening, self.end + 1);
        Ok(bytes)
    }

    fn unexpected<T>(&self, expected: &str, found: &Token) -> mlua::Result<T> {
        let found = match found {
            Token::Mark(b'[') => "T_ARR_BEGIN",
            Token::Mark(b']') => "T_ARR_END",
            Token::Mark(b'{') => "T_OBJ_BEGIN",
            Token::Mark(b'}') => "T_OBJ_END",
            Token::Mark(b':') => "T_COLON",
            Token::Mark(_) => "T_COMMA",
            Token::Scalar(Value::String(_)) => "T_STRING",
            Token::Scalar(Value::Number(_)) => "T_NUMBER",
            Token::Scalar(Value::Boolean(_)) => "T_BOOLEAN",
            Token::Scalar(_) => "T_NULL",
            Token::Invalid(why) => why,
            Token::End => "T_END",
        };
        let at = self.start + 1;
        fail(self.lua, format_args!("Expected {expected} but found {found} at character {at}"))
    }
}

/// Reads `\uXXXX`, or two of them that make a pair. Gives the letter, and the length of the text.
fn unescape(text: &[u8]) -> Option<(char, usize)> {
    let units = text.as_chunks::<6>().0.iter().map_while(|escape| {
        let digits = escape.strip_prefix(b"\\u").filter(|it| it[0] != b'+')?;
        u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
    });
    let letter = char::decode_utf16(units).next()?.ok()?;
    Some((letter, 6 * letter.len_utf16()))
}
