//! `cjson`, and its settings.

mod decode;
mod encode;

use std::cell::Cell;
use std::ops::RangeInclusive;
use std::rc::Rc;

use mlua::{BString, IntoLua, Lua, MultiValue, Table, Value};

use crate::convert::number;
use crate::fiber::bad_argument;

/// Each level holds some of Lua's few handles, so no setting allows more.
const MAX_DEPTH: usize = 2000;
const ANY_COUNT: RangeInclusive<usize> = 0..=i32::MAX as usize;
const ANY_DEPTH: RangeInclusive<usize> = 1..=i32::MAX as usize;

/// As in Redis, they last from one script to the next.
#[derive(Clone, Copy)]
struct Settings {
    encode_max_depth: usize,
    decode_max_depth: usize,
    precision: usize,
    encodes_invalid_numbers: Switch,
    decodes_invalid_numbers: Switch,
    /// It changes nothing that a script can see.
    keeps_buffer: Switch,
    /// Whether an array that is too sparse becomes an object, and not an error.
    converts_sparse: Switch,
    /// An array longer than `sparse_safe` may be this many times as long as it has items.
    sparse_ratio: usize,
    sparse_safe: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Switch {
    Off,
    On,
    /// Infinity and NaN are written as `null`.
    Null,
}

/// One of the functions that give some settings, after changing those that it has arguments for.
struct Setter<'a> {
    lua: &'a Lua,
    name: &'static str,
    args: MultiValue,
    results: MultiValue,
}

type Change = fn(&mut Setter, &mut Settings) -> mlua::Result<()>;

const SETTERS: [(&str, Change); 7] = [
    ("encode_max_depth", |it, all| it.count(&mut all.encode_max_depth, ANY_DEPTH)),
    ("decode_max_depth", |it, all| it.count(&mut all.decode_max_depth, ANY_DEPTH)),
    ("encode_number_precision", |it, all| it.count(&mut all.precision, 1..=14)),
    ("encode_invalid_numbers", |it, all| it.switch(&mut all.encodes_invalid_numbers)),
    ("decode_invalid_numbers", |it, all| it.switch(&mut all.decodes_invalid_numbers)),
    ("encode_keep_buffer", |it, all| it.switch(&mut all.keeps_buffer)),
    ("encode_sparse_array", |it, all| {
        it.switch(&mut all.converts_sparse)?;
        it.count(&mut all.sparse_ratio, ANY_COUNT)?;
        it.count(&mut all.sparse_safe, ANY_COUNT)
    }),
];

/// Each call gives a module with settings of its own, as `cjson.new` does.
pub(crate) fn module(lua: &Lua) -> mlua::Result<Table> {
    let shared = Rc::new(Cell::new(Settings {
        encode_max_depth: 1000,
        decode_max_depth: 1000,
        precision: 14,
        encodes_invalid_numbers: Switch::Off,
        decodes_invalid_numbers: Switch::On,
        keeps_buffer: Switch::On,
        converts_sparse: Switch::Off,
        sparse_ratio: 2,
        sparse_safe: 10,
    }));
    let module = lua.create_table()?;
    for (name, change) in SETTERS {
        let shared = shared.clone();
        let set = move |lua: &Lua, args| {
            let mut setter = Setter { lua, name, args, results: MultiValue::new() };
            let mut settings = shared.get();
            change(&mut setter, &mut settings)?;
            shared.set(settings);
            Ok(setter.results)
        };
        module.set(name, lua.create_function(set)?)?;
    }
    let settings = shared.clone();
    let encode = move |lua: &Lua, value: Value| encode::encode(lua, &value, settings.get());
    let decode = move |lua: &Lua, text: BString| decode::decode(lua, &text, shared.get());
    module.set("encode", lua.create_function(encode)?)?;
    module.set("decode", lua.create_function(decode)?)?;
    module.set("new", lua.create_function(|lua, ()| self::module(lua))?)?;
    module.set("_NAME", "cjson")?;
    module.set("_VERSION", "2.1.0")?;
    module.set("null", Value::NULL)?;
    Ok(module)
}

impl Setter<'_> {
    fn count(&mut self, setting: &mut usize, valid: RangeInclusive<usize>) -> mlua::Result<()> {
        if let Some(given) = self.args.pop_front().filter(|given| !given.is_nil()) {
            let given = number(&given).filter(|it| *it >= 0.0).map(|it| it as usize);
            let Some(given) = given.filter(|given| valid.contains(given)) else {
                let (least, most) = valid.into_inner();
                return self.refuse(&format!("expected integer between {least} and {most}"));
            };
            *setting = given;
        }
        self.results.push_back(setting.into_lua(self.lua)?);
        Ok(())
    }

    fn switch(&mut self, setting: &mut Switch) -> mlua::Result<()> {
        *setting = match self.args.pop_front().unwrap_or(Value::Nil) {
            Value::Nil => *setting,
            given => match given.to_string()?.as_str() {
                "true" | "on" => Switch::On,
                "false" | "off" => Switch::Off,
                "null" if self.name == "encode_invalid_numbers" => Switch::Null,
                other => return self.refuse(&format!("invalid option '{other}'")),
            },
        };
        self.results.push_back(match *setting {
            Switch::Null => "null".into_lua(self.lua)?,
            other => Value::Boolean(other == Switch::On),
        });
        Ok(())
    }

    fn refuse(&self, why: &str) -> mlua::Result<()> {
        bad_argument(self.lua, self.name, self.results.len() + 1, why)
    }
}
