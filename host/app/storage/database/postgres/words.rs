//! The index of words in PostgreSQL.

use std::ops::RangeInclusive;

use recap_core::Result;
use recap_core::search::words::Token;
use tokio_postgres::types::Type;

use super::connection::{Parameter, PostgresConnection};
use crate::storage::database::{Connection, MAX_NUMBER, NUMBER_BITS, values};

/// With more numbers, a row would be compressed and stored apart, which makes it slow to read.
const MAX_NUMBERS: usize = 400;

/// Follows each token's rows backwards through the primary key, and stops once they hold enough entries.
const FIND: &str = "\
    WITH RECURSIVE found AS ( \
      SELECT place, conversation, token, low, high, high + 1 AS below, 0 AS seen, '{}'::integer[] AS numbers \
      FROM unnest($1, $2, $3, $4) WITH ORDINALITY AS wanted (conversation, token, low, high, place) \
      UNION ALL \
      SELECT place, conversation, token, low, high, next.first_number, \
        seen + CASE WHEN next.last_number > high THEN 0 ELSE cardinality(next.numbers) END, next.numbers \
      FROM found, LATERAL ( \
        SELECT first_number, last_number, words.numbers FROM words \
        WHERE words.conversation = found.conversation AND words.token = found.token AND first_number < below \
        ORDER BY first_number DESC LIMIT 1) AS next \
      WHERE seen < $5 AND below > low) \
    SELECT place, numbers FROM found WHERE below <= high ORDER BY place, below DESC";

/// A row may also list entries on either side of the deleted ones, and those are put back.
const DELETE: &str = "\
    WITH gone AS (DELETE FROM words WHERE conversation = $1 AND first_number <= $3 AND last_number >= $2 RETURNING *) \
    INSERT INTO words SELECT conversation, token, min(number), max(number), array_agg(number ORDER BY number) \
    FROM gone, unnest(numbers) AS number \
    WHERE (first_number < $2 OR last_number > $3) AND number NOT BETWEEN $2 AND $3 \
    GROUP BY conversation, token, first_number";

impl PostgresConnection<'_> {
    /// Each of the `postings` is a token and the id of an entry that has it. No row may have that token between them yet.
    pub fn add_words(&self, mut postings: Vec<(Token, i64)>) -> Result<()> {
        postings.sort_unstable();
        postings.dedup();
        let of_tokens = postings.chunk_by(|a, b| a.0 == b.0 && a.1 >> NUMBER_BITS == b.1 >> NUMBER_BITS);
        let row = |postings: &[(Token, i64)]| -> Vec<Parameter> {
            let ((token, id), numbers) = (postings[0], Vec::from_iter(postings.iter().map(|&(_, id)| id as i32)));
            let (first, last) = (numbers[0], numbers[numbers.len() - 1]);
            vec![Box::new(id >> NUMBER_BITS), Box::new(token.0), Box::new(first), Box::new(last), Box::new(numbers)]
        };
        let types = [Type::INT8, Type::INT8, Type::INT4, Type::INT4, Type::INT4_ARRAY];
        self.copy_in(("words", &types), of_tokens.flat_map(|postings| postings.chunks(MAX_NUMBERS)).map(row))
    }

    pub(super) fn find_words(&self, lookups: &[(Token, RangeInclusive<i64>)], limit: usize) -> Result<Vec<Vec<i64>>> {
        let column = |of: fn(&(Token, RangeInclusive<i64>)) -> i64| Vec::from_iter(lookups.iter().map(of));
        let (conversations, tokens) = (column(|it| it.1.start() >> NUMBER_BITS), column(|it| it.0.0));
        let (lows, highs) = (column(|it| it.1.start() & MAX_NUMBER), column(|it| it.1.end() & MAX_NUMBER));
        let mut found = vec![Vec::new(); lookups.len()];
        for row in self.query(FIND, values![conversations, tokens, lows, highs, limit])? {
            let place = row.get::<_, i64>(0) as usize - 1;
            let ids = row.get::<_, Vec<i32>>(1).into_iter().rev();
            let ids = ids.map(|number| (conversations[place] << NUMBER_BITS) + i64::from(number));
            found[place].extend(ids.filter(|id| lookups[place].1.contains(id)));
        }
        found.iter_mut().for_each(|ids| ids.truncate(limit));
        Ok(found)
    }

    pub(super) fn delete_words(&self, entries: &RangeInclusive<i64>) -> Result<()> {
        let (first, last) = (entries.start(), entries.end());
        self.execute(DELETE, values![first >> NUMBER_BITS, first & MAX_NUMBER, last & MAX_NUMBER]).map(drop)
    }
}
