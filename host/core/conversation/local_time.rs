//! The time on the sender's clock. "Tomorrow" means nothing under the wrong date.

use jiff::civil::DateTime;
use jiff::tz::{Offset, TimeZone};
use jiff::{SignedDuration, Timestamp};

use super::Message;

/// Every zone's offset is a multiple of the first, and no larger than the second.
const OFFSET_STEP: SignedDuration = SignedDuration::from_mins(15);
const MAX_OFFSET: SignedDuration = SignedDuration::from_hours(14);

/// Gives each message its local time. An envelope's zone holds for the messages around it, and `zone` where there is none.
pub fn localize(messages: &mut [Message], zone: &TimeZone) {
    // An envelope that agrees with `zone` leaves it in place, since that also knows when the clocks change.
    let zone_of = |message: &Message| {
        let offset = message.utc_offset()?;
        Some(if zone.to_offset(message.sent()?) == offset { zone.clone() } else { TimeZone::fixed(offset) })
    };
    let mut current = messages.iter().find_map(zone_of).unwrap_or_else(|| zone.clone());
    for message in messages {
        current = zone_of(message).unwrap_or(current);
        let by_zone = message.sent().map(|time| current.to_datetime(time));
        // An envelope has no seconds, so it is kept only where the stored time says another day.
        let agrees = |time: &DateTime| message.local_time.is_none_or(|stated| stated.date() == time.date());
        message.local_time = by_zone.filter(agrees).or(message.local_time);
    }
}

impl Message {
    /// Returns how far the sender's clock is ahead of UTC, if both times are known and fit each other.
    fn utc_offset(&self) -> Option<Offset> {
        offset_between(self.local_time?, self.sent()?)
    }

    /// Formats the local time as in `2026-05-11T19:10:00-07:00`. An unknown offset is left out.
    pub fn local_timestamp(&self) -> Option<String> {
        let offset = self.utc_offset().map(|offset| if offset.is_zero() { "Z".into() } else { with_minutes(offset) });
        Some(format!("{}{}", self.local_time?, offset.unwrap_or_default()))
    }

    /// Formats the local time as in `Mon 2026-05-11 19:10 UTC-07:00`.
    pub fn readable_time(&self) -> Option<String> {
        let zone =
            |offset: Offset| if offset.is_zero() { " UTC".into() } else { format!(" UTC{}", with_minutes(offset)) };
        Some(format!("{}{}", self.local_time?.strftime("%a %F %R"), self.utc_offset().map(zone).unwrap_or_default()))
    }
}

fn offset_between(local: DateTime, time: Timestamp) -> Option<Offset> {
    let ahead = local.duration_since(Offset::UTC.to_datetime(time));
    let seconds = ahead.div_duration_f64(OFFSET_STEP).round() * OFFSET_STEP.as_secs_f64();
    Offset::from_seconds(seconds as i32).ok().filter(|_| seconds.abs() <= MAX_OFFSET.as_secs_f64())
}

fn with_minutes(offset: Offset) -> String {
    let minutes = offset.seconds().abs() / 60;
    format!("{}{:02}:{:02}", if offset.is_negative() { '-' } else { '+' }, minutes / 60, minutes % 60)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::*;

    #[test]
    fn the_envelopes_zone_outranks_the_configured_one() {
        let stored = Some("2026-05-12T02:10:30Z".parse::<Timestamp>().unwrap().as_millisecond());
        let cases = [
            ("Go.", stored, [Some("2026-05-12T11:10:30+09:00"); 2]),
            ("[Mon 2026-05-11 19:10 PDT] Go.", stored, [Some("2026-05-11T19:10:30-07:00"); 2]),
            ("[Tue 2026-05-12 02:10 UTC] Go.", stored, [Some("2026-05-12T02:10:30Z"); 2]),
            ("[Tue 2026-05-12 07:40 GMT+5:30] Go.", None, [Some("2026-05-12T07:40:00+05:30"), None]),
            ("[Mon 2026-05-11 19:10 PDT] Go.", None, [Some("2026-05-11T19:10:00"), None]),
            (
                "[Fri 2026-05-01 19:10 PDT] Go.",
                stored,
                [Some("2026-05-01T19:10:00"), Some("2026-05-12T11:10:30+09:00")],
            ),
            ("Go.", None, [None, None]),
        ];
        for (text, time, expected) in cases {
            let mut messages = attributed([user(text), assistant("Gone.")].map(|it| Message { time, ..it }).into());
            localize(&mut messages, &TimeZone::fixed(jiff::tz::offset(9)));
            let stamps = Vec::from_iter(messages.iter().map(Message::local_timestamp));
            assert_eq!(Vec::from_iter(stamps.iter().map(Option::as_deref)), expected, "{text}");
        }
    }
}
