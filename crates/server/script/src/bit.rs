//! `bit`: operations on 32 bits, whose results are signed.

use mlua::{Lua, MultiValue, Table};

use crate::convert::Arguments;

type Unary = fn(i32) -> i32;
type Binary = fn(i32, i32) -> i32;

const UNARY: [(&str, Unary); 3] =
    [("tobit", |bits| bits), ("bnot", |bits| !bits), ("bswap", i32::swap_bytes)];
/// Each takes any number of operands.
const FOLDS: [(&str, Binary); 3] =
    [("band", |a, b| a & b), ("bor", |a, b| a | b), ("bxor", |a, b| a ^ b)];
const SHIFTS: [(&str, Binary); 5] = [
    ("lshift", |bits, by| bits.wrapping_shl(by as u32)),
    ("rshift", |bits, by| (bits as u32).wrapping_shr(by as u32) as i32),
    ("arshift", |bits, by| bits.wrapping_shr(by as u32)),
    ("rol", |bits, by| bits.rotate_left(by as u32)),
    ("ror", |bits, by| bits.rotate_right(by as u32)),
];

pub(crate) fn module(lua: &Lua) -> mlua::Result<Table> {
    let module = lua.create_table()?;
    for (name, change) in UNARY {
        let run = move |lua: &Lua, args| Ok(change(bits(&mut Arguments::new(lua, name, args))?));
        module.set(name, lua.create_function(run)?)?;
    }
    for (name, combine) in FOLDS {
        let run = move |lua: &Lua, args: MultiValue| {
            let (count, mut args) = (args.len(), Arguments::new(lua, name, args));
            let first = bits(&mut args)?;
            (1..count).try_fold(first, |so_far, _| Ok(combine(so_far, bits(&mut args)?)))
        };
        module.set(name, lua.create_function(run)?)?;
    }
    for (name, shift) in SHIFTS {
        let run = move |lua: &Lua, args| {
            let mut args = Arguments::new(lua, name, args);
            Ok(shift(bits(&mut args)?, bits(&mut args)?))
        };
        module.set(name, lua.create_function(run)?)?;
    }
    module.set("tohex", lua.create_function(to_hex)?)?;
    Ok(module)
}

fn bits(args: &mut Arguments) -> mlua::Result<i32> {
    Ok(args.number()?.round_ties_even().rem_euclid(4_294_967_296.0) as u32 as i32)
}

/// A negative count of digits asks for upper case.
fn to_hex(lua: &Lua, args: MultiValue) -> mlua::Result<String> {
    let (has_count, mut args) = (args.len() > 1, Arguments::new(lua, "tohex", args));
    let text = format!("{:08x}", bits(&mut args)?);
    let count = if has_count { bits(&mut args)? } else { 8 };
    let digits = &text[8 - count.unsigned_abs().min(8) as usize..];
    Ok(if count < 0 { digits.to_uppercase() } else { digits.to_owned() })
}
