//! The arguments of a search, in the syntax of `GEOSEARCH` or in that of `GEORADIUS`.

use lastwrite_resp::Args;
use lastwrite_store::{End, SortedSet};

use super::area::{Area, Shape};
use super::grid::Point;
use super::{locate, parse_point, parse_unit};
use crate::arguments::Keyword;
use crate::error::excerpt;
use crate::{Error, double, integer};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Syntax {
    Radius(Origin, Access),
    Search,
    SearchStore,
}

/// How the centre is given.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Origin {
    Point,
    Member,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Access {
    MayStore,
    ReadOnly,
}

bitflags::bitflags! {
    /// What a reply says of each place beside its name.
    #[derive(Clone, Copy, Default)]
    pub(super) struct Details: u8 {
        const DISTANCE = 1 << 0;
        const SCORE = 1 << 1;
        const POINT = 1 << 2;
    }
}

#[derive(Default)]
pub(super) struct Query<'a> {
    centre: Option<(Origin, Point)>,
    shape: Option<Shape>,
    /// The metres in the unit that distances are given in.
    pub(super) unit: f64,
    pub(super) details: Details,
    /// The front has the nearest places.
    pub(super) order: Option<End>,
    pub(super) count: Option<usize>,
    /// Whether the first `count` places found will do.
    pub(super) any: bool,
    pub(super) destination: Option<&'a [u8]>,
    pub(super) stores_distances: bool,
}

impl<'a> Query<'a> {
    pub(super) fn parse(
        request: Args<'a>,
        syntax: Syntax,
        set: Option<&SortedSet>,
    ) -> Result<(Self, Area), Error> {
        let (mut query, mut rest) = (Self::default(), request.skip(2));
        match syntax {
            Syntax::Search => {}
            Syntax::SearchStore => (query.destination, rest) = (request.get(1), rest.skip(1)),
            // Redis does not look at the radius around a member of a key that is absent.
            Syntax::Radius(Origin::Member, _) if set.is_none() => {
                query.shape = Some(Shape::Circle { radius: 0.0 });
                rest = query.read_centre(Origin::Member, rest, set)?.skip(2);
            }
            Syntax::Radius(origin, _) => {
                rest = query.read_centre(origin, rest, set)?;
                rest = query.read_circle(rest)?;
            }
        }
        while let Some(option) = rest.get(0) {
            rest = query.read_option(option, rest.skip(1), syntax, set)?;
        }
        let area = query.check(&request[0], syntax)?;
        Ok((query, area))
    }

    /// This and the other readers give the arguments that they leave.
    fn read_option(
        &mut self,
        option: &[u8],
        rest: Args<'a>,
        syntax: Syntax,
        set: Option<&SortedSet>,
    ) -> Result<Args<'a>, Error> {
        let is_search = matches!(syntax, Syntax::Search | Syntax::SearchStore);
        let may_store = matches!(syntax, Syntax::Radius(_, Access::MayStore));
        let may_use = |origin| is_search && self.centre.is_none_or(|(used, _)| used == origin);
        match (Keyword::new(option).as_bytes(), rest.len()) {
            (b"WITHDIST", _) => self.details |= Details::DISTANCE,
            (b"WITHHASH", _) => self.details |= Details::SCORE,
            (b"WITHCOORD", _) => self.details |= Details::POINT,
            (b"ANY", _) => self.any = true,
            (b"ASC", _) => self.order = Some(End::Front),
            (b"DESC", _) => self.order = Some(End::Back),
            (b"COUNT", 1..) => return self.read_count(rest),
            (b"STOREDIST", _) if syntax == Syntax::SearchStore => self.stores_distances = true,
            (word @ (b"STORE" | b"STOREDIST"), 1..) if may_store => {
                (self.destination, self.stores_distances) = (rest.get(0), word == b"STOREDIST");
                return Ok(rest.skip(1));
            }
            (b"FROMMEMBER", 1..) if may_use(Origin::Member) => {
                return self.read_centre(Origin::Member, rest, set);
            }
            (b"FROMLONLAT", 2..) if may_use(Origin::Point) => {
                return self.read_centre(Origin::Point, rest, set);
            }
            (b"BYRADIUS", 2..) if is_search && !matches!(self.shape, Some(Shape::Box { .. })) => {
                return self.read_circle(rest);
            }
            (b"BYBOX", 3..) if is_search && !matches!(self.shape, Some(Shape::Circle { .. })) => {
                return self.read_box(rest);
            }
            _ => return Err(Error::Syntax),
        }
        Ok(rest)
    }

    fn read_count(&mut self, args: Args<'a>) -> Result<Args<'a>, Error> {
        match integer(&args[0])? {
            ..1 => return Err(Error::custom("ERR COUNT must be > 0")),
            count => self.count = Some(count.try_into().unwrap_or(usize::MAX)),
        }
        Ok(args.skip(1))
    }

    fn read_centre(
        &mut self,
        origin: Origin,
        args: Args<'a>,
        set: Option<&SortedSet>,
    ) -> Result<Args<'a>, Error> {
        let (point, used) = match origin {
            Origin::Point => (parse_point(&args[0], &args[1])?, 2),
            Origin::Member => {
                let point = set.map_or(Some(Point::default()), |set| locate(set, &args[0]));
                (
                    point.ok_or_else(|| {
                        Error::custom("ERR could not decode requested zset member")
                    })?,
                    1,
                )
            }
        };
        self.centre = Some((origin, point));
        Ok(args.skip(used))
    }

    fn read_circle(&mut self, args: Args<'a>) -> Result<Args<'a>, Error> {
        let radius = length(&args[0], "radius")?;
        if radius < 0.0 {
            return Err(Error::custom("ERR radius cannot be negative"));
        }
        self.unit = parse_unit(&args[1])?;
        self.shape = Some(Shape::Circle { radius: radius * self.unit });
        Ok(args.skip(2))
    }

    fn read_box(&mut self, args: Args<'a>) -> Result<Args<'a>, Error> {
        let (width, height) = (length(&args[0], "width")?, length(&args[1], "height")?);
        if width < 0.0 || height < 0.0 {
            return Err(Error::custom("ERR height or width cannot be negative"));
        }
        self.unit = parse_unit(&args[2])?;
        self.shape = Some(Shape::Box { width: width * self.unit, height: height * self.unit });
        Ok(args.skip(3))
    }

    fn check(&self, name: &[u8], syntax: Syntax) -> Result<Area, Error> {
        if self.destination.is_some() && !self.details.is_empty() {
            let culprit = match syntax {
                Syntax::SearchStore => "GEOSEARCHSTORE",
                _ => "STORE option in GEORADIUS",
            };
            return Err(Error::custom(format!(
                "ERR {culprit} is not compatible with WITHDIST, WITHHASH and WITHCOORD options"
            )));
        }
        let lacks = |choice| {
            let name = excerpt(name, name.len());
            Error::custom(format!("ERR exactly one of {choice} can be specified for {name}"))
        };
        let (_, centre) = self.centre.ok_or_else(|| lacks("FROMMEMBER or FROMLONLAT"))?;
        let shape = self.shape.ok_or_else(|| lacks("BYRADIUS and BYBOX"))?;
        if self.any && self.count.is_none() {
            return Err(Error::custom("ERR the ANY argument requires COUNT argument"));
        }
        Ok(Area { centre, shape })
    }
}

fn length(argument: &[u8], name: &str) -> Result<f64, Error> {
    double::parse(argument).ok_or_else(|| Error::custom(format!("ERR need numeric {name}")))
}
