//! Kubernetes objects in a request: each an object or a List, as a Struct or as JSON text.

use std::fmt;

use serde::de::{self, DeserializeOwned, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_json::value::RawValue;

use super::Allowance;
use super::value::json_text;
use crate::domain::Invalid;
use crate::domain::invalid::check_length;
use crate::domain::kube::{
    DeviceClass, Event, HeapSize, Host, Limit, Pod, Pool, View, Volume, check_shape, check_spelling,
};
use crate::domain::place::{Claim, Contents, Inventory, Room, Usage};
use crate::domain::report::MAX_EVENTS;
use crate::domain::text::excerpt;
use crate::proto::{self, Object};

const MAX_LIMITS: usize = 50_000;
/// In any one field. Most have a lower limit of their own.
const MAX_ITEMS: usize = 1_000_000;
/// A template is copied to be changed, and again for the answer.
const TEMPLATE_COPIES: usize = 3;
/// About what one host's entry in a [`Room`] takes.
const ROOM_BYTES: usize = 256;

#[derive(Deserialize)]
struct List<'a> {
    #[serde(borrow, default)]
    items: Option<Items<'a>>,
    #[serde(default)]
    kind: Option<String>,
}

/// Refused as soon as they are too many.
struct Items<'a>(Vec<&'a RawValue>);

impl<'de: 'a, 'a> Deserialize<'de> for Items<'a> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        struct Bounded;

        impl<'de> Visitor<'de> for Bounded {
            type Value = Vec<&'de RawValue>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a list")
            }

            fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Self::Value, A::Error> {
                let mut items = Vec::new();
                while let Some(item) = list.next_element()? {
                    if items.len() == MAX_ITEMS {
                        return Err(de::Error::custom(format!("over {MAX_ITEMS} items")));
                    }
                    items.push(item);
                }
                Ok(items)
            }
        }

        input.deserialize_seq(Bounded).map(Self)
    }
}

/// One object, which may come as a List of one.
pub fn one<T: View>(field: &str, object: Option<&Object>, allowance: &Allowance) -> Result<Option<T>, Invalid> {
    let view = with_only(field, object, view::<T>)?;
    allowance.take(view.heap_size()).map_err(|error| error.within(field))?;
    Ok(view)
}

/// A pod as a JSON tree, so that nothing of it is lost, and as its view.
pub fn template(object: Option<&Object>, allowance: &Allowance) -> Result<Option<(Value, Pod)>, Invalid> {
    let template = with_only("pod", object, |json| view::<Pod>(json).and_then(|pod| Ok((parse::<Value>(json)?, pod))))?;
    let size = template.as_ref().map_or(0, |(tree, pod)| tree.heap_size() + pod.heap_size());
    allowance.take(TEMPLATE_COPIES * size).map_err(|error| error.within("pod"))?;
    Ok(template)
}

pub fn events(objects: &[Object], allowance: &Allowance) -> Result<Vec<Event>, Invalid> {
    kept("events", objects, MAX_EVENTS, allowance, Ok)
}

pub fn inventory(inventory: &proto::Inventory, allowance: &Allowance) -> Result<Inventory, Invalid> {
    let read = || {
        Inventory::new(Contents {
            hosts: kept("hosts", &inventory.hosts, MAX_ITEMS, allowance, Host::admitted)?,
            pools: kept("pools", &inventory.pools, MAX_ITEMS, allowance, Pool::admitted)?,
            volumes: kept("volumes", &inventory.volumes, MAX_ITEMS, allowance, Volume::admitted)?,
            device_classes: kept(
                "device_classes",
                &inventory.device_classes,
                MAX_ITEMS,
                allowance,
                DeviceClass::admitted,
            )?,
        })
    };
    read().map_err(|error| error.within("inventory"))
}

/// Of each pod only what it takes of its host is kept.
pub fn usage(inventory: &proto::Inventory, allowance: &Allowance) -> Result<Usage, Invalid> {
    let read = || {
        let mut room = Room::default();
        for_each("pods", &inventory.pods, MAX_ITEMS, |pod: Pod| {
            Claim::of(&pod).inspect(|claim| room.add(claim));
            allowance.take(ROOM_BYTES)
        })?;
        let limits = kept("limits", &inventory.limits, MAX_LIMITS, allowance, Limit::admitted)?;
        Ok(Usage { room: (!inventory.pods.is_empty()).then_some(room), limits })
    };
    read().map_err(|error: Invalid| error.within("inventory"))
}

/// An engine's own settings, which may be JSON text like any other object.
pub fn settings(object: &Object) -> Result<Value, Invalid> {
    let Some(text) = json_text(object)? else { return Ok(Value::Null) };
    let text = utf8(&text);
    check_shape(&text)?;
    parse(&text)
}

fn with_only<T>(
    field: &str,
    object: Option<&Object>,
    read: impl Fn(&str) -> Result<T, Invalid>,
) -> Result<Option<T>, Invalid> {
    let only = || {
        let Some(text) = object.map(json_text).transpose()?.flatten() else { return Ok(None) };
        let text = utf8(&text);
        // Nearly always it is the object itself, which is then parsed once only.
        let read_once = read(&text);
        let may_be_a_list = read_once.is_err() || memchr::memmem::find(text.as_bytes(), b"\"items\"").is_some();
        match may_be_a_list.then(|| items(&text)).transpose()?.flatten().as_deref() {
            None => read_once.map(Some),
            Some([only]) => read(only.get()).map(Some),
            Some(several) => Err(Invalid::new("", format!("is a List of {} objects", several.len()), "send one")),
        }
    };
    only().map_err(|error: Invalid| error.within(field))
}

fn kept<T: View, U: HeapSize>(
    field: &str,
    objects: &[Object],
    most: usize,
    allowance: &Allowance,
    keep: impl Fn(T) -> Result<U, Invalid>,
) -> Result<Vec<U>, Invalid> {
    let mut all = Vec::new();
    for_each(field, objects, most, |view| {
        let kept = keep(view)?;
        allowance.take(size_of::<U>() + kept.heap_size())?;
        all.push(kept);
        Ok(())
    })?;
    Ok(all)
}

/// A List that is too long is refused before any of its items is parsed.
fn for_each<T: View>(
    field: &str,
    objects: &[Object],
    most: usize,
    mut take: impl FnMut(T) -> Result<(), Invalid>,
) -> Result<(), Invalid> {
    let mut count = 0;
    for (i, object) in objects.iter().enumerate() {
        let in_entry = |error: Invalid| error.within(&format!("{field}[{i}]"));
        let is_null = || Invalid::new("", "is null", "send an object or a List");
        let text = json_text(object).and_then(|text| text.ok_or_else(is_null)).map_err(in_entry)?;
        let text = utf8(&text);
        let items = items(&text).map_err(in_entry)?;
        count += items.as_ref().map_or(1, Vec::len);
        check_length(field, count, most)?;
        let Some(items) = items else {
            view(&text).and_then(&mut take).map_err(in_entry)?;
            continue;
        };
        for (at, item) in items.iter().enumerate() {
            view(item.get()).and_then(&mut take).map_err(|error| in_entry(error.within(&format!("items[{at}]"))))?;
        }
    }
    Ok(())
}

fn utf8(bytes: &[u8]) -> std::borrow::Cow<'_, str> {
    // The strict check is many times faster, and nearly always passes.
    str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Into::into)
}

/// The items of a List or an array; `None` for any other object.
fn items(json: &str) -> Result<Option<Vec<&RawValue>>, Invalid> {
    let not_json = |error: serde_json::Error| match error.is_data() {
        true => Invalid::new(
            "",
            format!("is no usable List ({})", excerpt(&error.to_string())),
            "send fewer objects, in items",
        ),
        false => not_json(&error),
    };
    match json.trim_start().as_bytes().first() {
        Some(b'[') => serde_json::from_str(json).map(|Items(items)| Some(items)).map_err(not_json),
        Some(b'{') => {
            let List { items, kind } = serde_json::from_str(json).map_err(not_json)?;
            Ok(items.map(|items| items.0).or_else(|| kind.filter(|kind| kind.ends_with("List")).map(|_| Vec::new())))
        }
        _ => Ok(None),
    }
}

fn view<T: View>(json: &str) -> Result<T, Invalid> {
    check_shape(json)?;
    check_spelling(json)?;
    let view = parse::<T>(json)?.of_its_kind()?;
    view.check_lengths().map(|()| view)
}

fn parse<T: DeserializeOwned>(json: &str) -> Result<T, Invalid> {
    if !json.trim_start().starts_with('{') {
        return Err(Invalid::new("", "is no JSON object", "send what `kubectl get -o json` prints"));
    }
    serde_json::from_str(json).map_err(|error| {
        // Tracking the path is slow, so it is done only to report an error.
        match serde_path_to_error::deserialize::<_, T>(&mut serde_json::Deserializer::from_str(json)) {
            Err(traced) if error.is_data() => Invalid::unreadable(&traced),
            _ => not_json(&error),
        }
    })
}

fn not_json(error: &serde_json::Error) -> Invalid {
    Invalid::new(
        "",
        format!("is not valid JSON ({})", excerpt(&error.to_string())),
        "send what `kubectl get -o json` prints",
    )
}
