//! Detects cues: phrases that mark a sentence as a rule, a correction, a decision or open work.
//!
//! No cue is required for a message to be quoted, so a language that is not listed still gets a summary.
//! A leading `^` anchors a cue to the start of its sentence.

use std::sync::LazyLock;

use rustc_hash::FxHashSet;

use crate::text::{is_unspaced, keywords_of_lowercase, lowercase};

const STANDING_RULE: &str = "always|never|from now on|going forward|at all times|under no circumstances|whenever|every time|\
    ^rule|^important|^remember|keep in mind|for future reference|in future|in the future|for the record|as a rule|from today|house rule|standing rule|allergic|allergy|intolerant|vegetarian|vegan|\
    immer|niemals|nie|ab jetzt|auf keinen fall|toujours|jamais|désormais|siempre|nunca|jamás|a partir de ahora|sempre|\
    altijd|nooit|zawsze|nigdy|asla|her zaman|всегда|никогда|впредь|завжди|ніколи|\
    总是|始终|永远|一律|绝不|绝对不|记住|从现在|以后都|务必|禁止|过敏|必ず|絶対|常に|今後|いつも|항상|절대|반드시|앞으로";

const RULE: &str = "ask me before|ask me first|check with me|don't|dont|do not|must|mustn't|should not|shouldn't|make sure|avoid|prefer|only use|use only|^only|^no need|\
    ^keep|^stop|without touching|without changing|without modifying|not allowed|at most|no more than|call me|budget|deadline|\
    unless|^nobody|^no one|^nothing|confidential|secret|between us|keep it to yourself|\
    bitte nicht|bitte keine|darf nicht|dürfen nicht|muss|müssen|^nur|bitte nur|ne pas|ne touche|n'utilise|il faut|doit|uniquement|évite|\
    no uses|no toques|debe|deben|evita|solo|não use|não|deve|non usare|niet|нельзя|должен|должны|только|не используй|не трогай|\
    不要|不能|不得|必须|只用|只能|别用|别动|请勿|避免|预算|ないで|ないこと|だけ|予算|지 마|지 말|말고|해야|예산";

/// These phrases open a list of rules.
const RULE_LIST: &str = "rules|guidelines|conventions|how we do things|how we work|how things work|how this works|\
    things to know|things you should know|regeln|hausregeln|règles|reglas|normas|regras|regole|правила|规则|规矩|ルール|규칙";

/// With these phrases the agent says that it will remember something.
const TAKING_NOTE: &str = "noted|^understood|^got it|^will do|^agreed|^saved|^of course|^right you are|that's clear|from now on|going forward|\
    in future|i'll remember|i will remember|i'll keep|i'll stick|i'll make sure|i'll always|i'll never|i won't|i will not|\
    made a note|in mind|verstanden|notiert|c'est noté|compris|entendido|anotado|понял|запомнил|принято|明白|记住了|收到|了解|承知|알겠";

const NOT_A_RULE: &str = "don't know|dont know|do not know|don't think|dont think|don't see|dont see|don't understand|\
    dont understand|don't get|don't have|don't remember|don't work|dont work|don't worry|never mind|must be something|\
    i never|i've never|i have never|it never|it always|as always|never happen";
/// These make an opinion of a sentence, unless it also says what must always or never be done.
const HEDGE: &str = "^i think|i think the|^i believe|^i guess";

const CORRECTION: &str = "^correction|instead|no longer|scratch that|changed my mind|change of plan|i meant|on second thought|rather than|\
    forget what|forget the|make that|has changed|^korrektur|stattdessen|statt|doch nicht|doch lieber|plutôt|au lieu|\
    ^corrección|en lugar de|en vez de|em vez de|invece|вместо|поправка|передумал|передумала|\
    改成|改为|改用|更正|换成|ではなく|訂正|変更して|대신|아니라|정정|바꿔";

/// These phrases can open a correction, but just as often open an ordinary remark.
const WEAK_CORRECTION: &str = "^actually|^wait|^sorry|^update|^no,|^oh,|make it|moved to|^eigentlich|^en fait|^finalement|^en realidad|^mejor|\
    na verdade|anzi|其实|不对|やっぱり";

const ADDITION: &str = "too|also|as well|in addition|auch|außerdem|aussi|también|também|anche|тоже|также|也|另外|또한";

/// These phrases mark a rule that guards against harm, which takes more evidence to replace.
const BAN: &str = "never|don't|do not|must not|allergic|allergy|nie|niemals|nicht|jamais|nunca|никогда|нельзя|不要|不能|绝不|禁止|过敏|ないで|절대";

const DECISION: &str = "decided|decision|we'll use|we will use|i'll use|i will use|let's use|let's go with|go with|going with|\
    chose|settled on|agreed|i recommend|root cause|\
    entschieden|wir nehmen|ursache|décidé|on prend|on part sur|decidido|decidimos|vamos con|решили|решено|причина|\
    决定|采用|原因是|就选|決定|にします|にしましょう|결정|원인은|로 하겠";

/// These phrases mark an explanation of a fault: a guess while the agent works, and a finding in its final reply.
const DIAGNOSIS: &str =
    "the fix is|the solution is|the cause is|the problem is|the problem was|the issue is|the issue was|the bug is";

/// These words say that something is not as it should be, or as the agent had thought.
const DISCREPANCY: &str = "doesn't|does not|isn't|is not|aren't|wasn't|but|should|missing|wrong|bug|because|no longer|duplicate|duplicated|instead";

/// With these words the agent reports that something was done or settled.
const OUTCOME: &str = "booked|ordered|sent|paid|cancelled|canceled|moved|updated|corrected|confirmed|accepted|scheduled|logged|dropped|\
    shelved|settled|fixed|created|committed|pushed|merged|removed|deleted|renamed|^then|is now|are now|\
    gebucht|bestellt|erledigt|réservé|commandé|envoyé|reservado|enviado|готово|已";

/// With these words it reports that an earlier outcome no longer holds.
const REVERSAL: &str = "is moved|are moved|^moved|rescheduled|postponed|cancelled|canceled|called off|verschoben|storniert|annulé|cancelado";

const OPEN_WORK: &str = "^[ ]|todo|still need|still needs|still to|not yet|^remaining|remains to|^next step|^next steps|^next,|\
    haven't yet|follow-up|blocked on|waiting for|left to do|noch offen|noch nicht|reste à|pas encore|pendiente|falta|todavía no|\
    осталось|ещё не|还需要|尚未|待办|下一步|还没|未完了|次は|아직|남은";

const ACKNOWLEDGEMENT: &str = "^yes|^yeah|^yep|^ok|^okay|^sure|^go|^continue|^proceed|^do it|^please do|^thanks|^thank you|^great|^good|\
    ^nice|^cool|^perfect|^hi|^hello|^hey|^ja|^danke|^weiter|^hallo|^oui|^merci|^bonjour|^sí|^gracias|^hola|^да|^спасибо|^привет|\
    ^好|^继续|^谢谢|^你好|^はい|^ありがとう|^こんにちは|^네|^고마|^감사|^안녕";

/// These words open an answer that makes sense only after what it answers.
const ANSWER: &str = "^fine|^looks|^sounds|^that|^both|^neither|^either|^same|^send it|^lgtm";

const VERDICT: &str =
    "^yes|^no|^nope|^nah|^agreed|^approved|^absolutely|^ja|^nein|^oui|^non|^sí|^да|^нет|^不|^いいえ|^아니";

/// These words point at something that was said before.
const REFERENCE: &str = "it|that|this|them|those|these|one|there|him|her|she|he|they|das|es|ça|eso|это|这|那|それ|그";

/// Among the first words of a sentence, these tie it to the one before.
const GOING_ON: &str =
    "that|this|those|these|^it|^they|^then|^otherwise|^instead|^either|^both|^but|^however|^unless|^except";

const POLITE_REQUEST: &str = "^can you|^could you|^would you|^please";

const ORDINALS: [&str; 4] = [
    "first|1st|erste|premi|primer|перв|第一|最初|첫",
    "second|2nd|zweite|deuxi|segund|втор|第二|二番|두번",
    "third|3rd|dritte|troisi|tercer|трет|第三|三番|세번",
    "fourth|4th|vierte|quatri|cuart|четв|第四|四番|네번",
];

const GOAL_OR_RULE_HEADINGS: [&str; 7] =
    ["goal", "rule", "constraint", "preference", "intent", "user ask", "open request"];

const STOP_WORDS: &str = "the and for are but not you all can our out has have had was were with this that these those from they \
    them then than will would should could into about there their what when which who how why its use using please \
    also just now always never don dont actually instead rather wait sorry correction make let lets want need one any some \
    der die das und ist nicht bitte les des une est pas pour que los las con por una del";

#[derive(Clone, Copy)]
enum CueList {
    StandingRule,
    Rule,
    NotARule,
    Hedge,
    Correction,
    WeakCorrection,
    Addition,
    Ban,
    Decision,
    Diagnosis,
    Discrepancy,
    Outcome,
    Reversal,
    OpenWork,
    Acknowledgement,
    Answer,
    Verdict,
    Reference,
    GoingOn,
    PoliteRequest,
    RuleList,
    TakingNote,
}

/// Each list is a string of cues separated by `|`.
const LISTS: [(CueList, &str); 22] = [
    (CueList::StandingRule, STANDING_RULE),
    (CueList::Rule, RULE),
    (CueList::NotARule, NOT_A_RULE),
    (CueList::Hedge, HEDGE),
    (CueList::Correction, CORRECTION),
    (CueList::WeakCorrection, WEAK_CORRECTION),
    (CueList::Addition, ADDITION),
    (CueList::Ban, BAN),
    (CueList::Decision, DECISION),
    (CueList::Diagnosis, DIAGNOSIS),
    (CueList::Discrepancy, DISCREPANCY),
    (CueList::Outcome, OUTCOME),
    (CueList::Reversal, REVERSAL),
    (CueList::OpenWork, OPEN_WORK),
    (CueList::Acknowledgement, ACKNOWLEDGEMENT),
    (CueList::Answer, ANSWER),
    (CueList::GoingOn, GOING_ON),
    (CueList::Reference, REFERENCE),
    (CueList::Verdict, VERDICT),
    (CueList::PoliteRequest, POLITE_REQUEST),
    (CueList::RuleList, RULE_LIST),
    (CueList::TakingNote, TAKING_NOTE),
];

struct Cue {
    text: &'static str,
    is_anchored: bool,
    list: CueList,
}

const BUCKETS: usize = 1024;

/// Hashes a cue's first two bytes. Comparing every word with every cue would be too slow.
fn bucket(first: u8, second: u8) -> usize {
    (usize::from(first) * 37 + usize::from(second)) % BUCKETS
}

static CUES: LazyLock<Vec<Vec<Cue>>> = LazyLock::new(|| {
    let mut buckets = Vec::from_iter(std::iter::repeat_with(Vec::new).take(BUCKETS));
    for (list, cues) in LISTS {
        for cue in cues.split('|') {
            let text = cue.trim_start_matches('^');
            let place = bucket(text.as_bytes()[0], text.as_bytes()[1]);
            buckets[place].push(Cue { text, is_anchored: cue.starts_with('^'), list });
        }
    }
    buckets
});

impl Cue {
    fn matches_at(&self, text: &str, at: usize) -> bool {
        let is_edge = |c: Option<char>| c.is_none_or(|c| !c.is_alphanumeric() || is_unspaced(c));
        let is_whole_word = || {
            let (before, after) = (text[..at].chars().next_back(), text[at + self.text.len()..].chars().next());
            self.text.ends_with(is_unspaced) || is_edge(before) && is_edge(after)
        };
        let (rest, cue) = (&text.as_bytes()[at..], self.text.as_bytes());
        let may_start = (at == 0 || !self.is_anchored) && rest.get(cue.len() - 1) == cue.last();
        may_start && rest.starts_with(cue) && is_whole_word()
    }
}

/// The cues found in one sentence.
pub struct Cues {
    lower: String,
    /// Has one bit set for each [`CueList`] that matched.
    lists: u32,
}

impl Cues {
    pub fn of(sentence: &str) -> Self {
        let lower = lowercase(sentence.trim_start_matches(['*', '_', '"']));
        Self::of_lowercase(if lower.is_ascii() { lower } else { lower.replace('’', "'") })
    }

    fn of_lowercase(lower: String) -> Self {
        let (bytes, cues) = (lower.as_bytes(), &*CUES);
        let (mut lists, mut at) = (0, 0);
        while let [first, second, ..] = bytes[at..] {
            for cue in &cues[bucket(first, second)] {
                lists |= u32::from(cue.matches_at(&lower, at)) << cue.list as u32;
            }
            at += bytes[at..].iter().take_while(|byte| byte.is_ascii_alphabetic()).count().max(1);
            at += usize::from(bytes.get(at) == Some(&b' '));
        }
        Self { lower, lists }
    }

    /// Returns the sentence's keywords, reusing the lowercase copy.
    pub fn keywords(&self) -> Vec<u32> {
        keywords_of_lowercase(&self.lower)
    }

    fn has(&self, list: CueList) -> bool {
        self.lists & 1 << list as u32 != 0
    }

    pub fn is_question(&self) -> bool {
        self.lower.ends_with(['?', '？']) && !self.has(CueList::PoliteRequest)
    }

    /// Returns 3 for a standing rule, 1 for an ordinary rule and 0 for any other sentence.
    pub fn rule_weight(&self) -> f32 {
        match () {
            () if self.is_question() || self.has(CueList::NotARule) => 0.0,
            () if self.has(CueList::Hedge) => f32::from(self.has(CueList::StandingRule)),
            () if self.has(CueList::StandingRule) => 3.0,
            () if self.has(CueList::Rule) => 1.0,
            () => 0.0,
        }
    }

    pub fn may_correct(&self) -> bool {
        !self.is_question()
            && !self.has(CueList::Addition)
            && (self.is_explicit_correction() || self.has(CueList::WeakCorrection))
    }

    pub fn is_explicit_correction(&self) -> bool {
        self.has(CueList::Correction)
    }

    pub fn is_ban(&self) -> bool {
        self.has(CueList::Ban)
    }

    pub fn is_decision(&self) -> bool {
        !self.is_question() && self.has(CueList::Decision)
    }

    pub fn is_diagnosis(&self) -> bool {
        !self.is_question() && self.has(CueList::Diagnosis)
    }

    /// Whether a cue is among the first `words` words, which is usual in an instruction and rare in a description.
    pub fn starts_with_instruction(&self, words: usize) -> bool {
        let opening = Self::of_lowercase(self.lower.split_inclusive(' ').take(words).collect());
        let instructions =
            [CueList::StandingRule, CueList::Rule, CueList::Correction, CueList::WeakCorrection, CueList::Decision];
        instructions.into_iter().any(|list| opening.has(list))
    }

    pub fn is_discrepancy(&self) -> bool {
        !self.is_question() && self.has(CueList::Discrepancy)
    }

    pub fn is_outcome(&self) -> bool {
        !self.is_question() && self.has(CueList::Outcome)
    }

    pub fn is_reversal(&self) -> bool {
        !self.is_question() && self.has(CueList::Reversal)
    }

    pub fn announces_rules(&self) -> bool {
        !self.is_question() && self.has(CueList::RuleList)
    }

    pub fn takes_note(&self) -> bool {
        !self.is_question() && self.has(CueList::TakingNote)
    }

    pub fn goes_on(&self) -> bool {
        self.has(CueList::GoingOn)
    }

    pub fn refers_back(&self) -> bool {
        self.has(CueList::Reference)
    }

    /// Whether the sentence opens with a plain yes or no.
    pub fn is_verdict(&self) -> bool {
        self.has(CueList::Verdict)
    }

    /// Whether the sentence opens as an answer does.
    pub fn is_answer(&self) -> bool {
        self.is_acknowledgement() || self.is_verdict() || self.has(CueList::Answer)
    }

    pub fn is_open_work(&self) -> bool {
        self.has(CueList::OpenWork)
    }

    pub fn is_acknowledgement(&self) -> bool {
        self.has(CueList::Acknowledgement)
    }
}

pub fn is_stop_word<Letter: Copy + Into<char>>(word: &[Letter]) -> bool {
    static WORDS: LazyLock<FxHashSet<u64>> =
        LazyLock::new(|| STOP_WORDS.split(' ').filter_map(|word| packed(word.as_bytes())).collect());
    packed(word).is_some_and(|word| WORDS.contains(&word))
}

/// Packs a word of up to 12 lowercase ASCII letters into a number, for a fast lookup.
fn packed<Letter: Copy + Into<char>>(word: &[Letter]) -> Option<u64> {
    let mut letters = (word.len() <= 12).then_some(word)?.iter().map(|&letter| letter.into());
    letters
        .try_fold(0, |packed, letter: char| letter.is_ascii_lowercase().then(|| packed << 5 | u64::from(letter) & 31))
}

/// Returns the number that an ordinal names, such as 2 for "second".
pub fn ordinal(word: &str) -> Option<usize> {
    let names = |name: &str| if name.is_ascii() && name.len() <= 3 { word == name } else { word.starts_with(name) };
    ORDINALS.iter().position(|place| place.split('|').any(names)).map(|position| position + 1)
}

/// Whether a heading in another summarizer's text introduces a goal, rules or a request.
pub fn is_goal_or_rule_heading(heading: &str) -> bool {
    let heading = heading.to_lowercase();
    GOAL_OR_RULE_HEADINGS.iter().any(|word| heading.contains(word))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn check(predicate: impl Fn(&Cues) -> bool, accepted: &[&str], rejected: &[&str]) {
        for sentence in accepted {
            assert!(predicate(&Cues::of(sentence)), "should match: {sentence}");
        }
        for sentence in rejected {
            assert!(!predicate(&Cues::of(sentence)), "should not match: {sentence}");
        }
    }

    #[test]
    fn every_listed_cue_is_found_and_an_anchored_one_only_at_the_start() {
        for (list, cues) in LISTS {
            for cue in cues.split('|') {
                let text = cue.trim_start_matches('^');
                assert!(Cues::of(&format!("{text} xyz")).has(list), "{cue}");
                assert_eq!(Cues::of(&format!("xyz {text} xyz")).has(list), !cue.starts_with('^'), "{cue}");
            }
        }
    }

    #[test]
    fn a_rule_is_weighted_by_how_firm_it_is() {
        let cases = [
            ("NEVER water the cactus.", 3.0),
            ("**Important**: lock the shed.", 3.0),
            ("Could you always lock the shed?", 3.0),
            ("Никогда не поливай кактус.", 3.0),
            ("请务必锁门。", 3.0),
            ("Don’t water the cactus.", 1.0),
            ("Keep the shed locked.", 1.0),
            ("We keep bees.", 0.0),
            ("Nevertheless the mustard grew.", 0.0),
            ("Do you always lock the shed?", 0.0),
            ("I don't know where the key is.", 0.0),
            ("Never mind.", 0.0),
            ("", 0.0),
        ];
        for (sentence, weight) in cases {
            assert_eq!(Cues::of(sentence).rule_weight(), weight, "{sentence}");
        }
    }

    #[test]
    fn a_question_or_an_addition_is_no_correction() {
        check(
            Cues::may_correct,
            &["Use oak instead.", "Actually, use oak.", "No, oak.", "改用橡木。"],
            &["Use oak.", "Oak instead?", "Actually, use oak too.", "It is actually oak."],
        );
    }

    #[test]
    fn a_weak_cue_is_no_explicit_correction() {
        check(Cues::is_explicit_correction, &["I meant oak.", "Korrektur: Eiche."], &["Actually, oak.", "Sorry, oak."]);
    }

    #[test]
    fn a_polite_request_is_no_question() {
        check(Cues::is_question, &["Is it oak?", "是橡木吗？"], &["Can you sand it?", "It is oak."]);
    }

    #[test]
    fn decisions_diagnoses_and_open_work_are_recognised() {
        check(
            Cues::is_decision,
            &["We settled on oak.", "Wir nehmen Eiche."],
            &["Have we decided?", "I am undecided."],
        );
        check(Cues::is_diagnosis, &["The cause is a loose hinge."], &["So the cause is the hinge?", "It is loose."]);
        check(Cues::is_open_work, &["[ ] Sand the door", "The door is not yet sanded."], &["[x] Sand the door"]);
    }

    #[test]
    fn bans_and_acknowledgements_are_recognised() {
        check(Cues::is_ban, &["Do not sand it.", "I am allergic to varnish."], &["Always sand it."]);
        check(Cues::is_acknowledgement, &["OK", "Thanks a lot", "好的"], &["Okra is ripe", "That is ok"]);
    }

    #[test]
    fn an_instruction_has_its_cue_among_the_first_words() {
        check(
            |cues| cues.starts_with_instruction(3),
            &["Do not sand it.", "You really must sand it."],
            &["The old manual says one must sand it."],
        );
    }

    #[test]
    fn stop_words_match_whole_words() {
        for word in STOP_WORDS.split(' ') {
            assert!(is_stop_word(word.as_bytes()), "{word}");
        }
        for word in ["", "theme", "th", "th3", "internationalisation"] {
            assert!(!is_stop_word(word.as_bytes()), "{word}");
        }
    }

    #[test]
    fn ordinals_are_read_in_several_languages() {
        let cases = [
            ("first", Some(1)),
            ("2nd", Some(2)),
            ("dritten", Some(3)),
            ("第四个", Some(4)),
            ("two", None),
            ("1step", None),
        ];
        for (word, place) in cases {
            assert_eq!(ordinal(word), place, "{word}");
        }
    }

    #[test]
    fn headings_of_goals_and_rules_are_recognised() {
        for (heading, expected) in
            [("Goal", true), ("Constraints & Preferences", true), ("Progress", false), ("", false)]
        {
            assert_eq!(is_goal_or_rule_heading(heading), expected, "{heading}");
        }
    }

    #[test]
    fn a_hedge_hides_no_standing_rule() {
        for (text, is_rule) in [
            ("I think we should never push to main.", true),
            ("I think you must always pay in advance.", true),
            ("I think it should work.", false),
        ] {
            assert_eq!(Cues::of(text).rule_weight() > 0.0, is_rule, "{text}");
        }
    }
}
