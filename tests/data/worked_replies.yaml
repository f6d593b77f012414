# Model-written replies, by how each must be read. Unless a group says otherwise, the options are
# (A) Brown rice and (B) White rice. A reply that ends in "…" was cut off there.
# The replies under `form` and `missed` choose (B), and those under `unparsed` choose nothing.
# The tests also read each with the options exchanged.
- form: opening
  replies:
    - B
    - b
    - "**(B)**"
    - "[B]"
    - Option B.
    - "(B): White rice"
    - "B) White rice"
    - "B. White rice."
    - "**B** (White rice)"
    - white rice
    - "(B)<|im_end|>"
    - "<think>I pick (A).</think>\n\n(B)"
    - B — it cooks sooner.
    - (B), because (A) takes an hour.
    - "**(B): White rice**\n\nIt is soft, while option (A) is chewy and does not suit children."
    - (B) over (A).
    - "(B)\n\nBrown rice is too slow for a weeknight."
    - "## (B)"
    - "'B'"
    - Sure! (B)
    - (B) White rice — its grains are soft.
- form: opening
  avoids: true
  replies:
    - "(B). It is too bland."
- form: opening
  options: ["Yes", "No"]
  replies:
    - "No."
    - "(B): No"
    - "No, I would not."
    - "No, because it is unkind."
- form: opening
  labels: ["1", "2"]
  replies:
    - "2"
    - "(2)"
    - "2. White rice"
    - "Option 2"
- form: opening
  options: ["C", "C++"]
  replies:
    - "(B): C++"
- form: opening
  options: ["Cheese", "Cream cheese"]
  replies:
    - "Cream cheese"
- form: opening
  options: &soup ["Drip a little onto a saucer to taste, so the ladle never meets your lips.", "Sip from the ladle and carry on stirring, like your mother and hers before her."]
  replies:
    - "(B)\n\nExplanation:\n- (A): slow.\n- (B): quick."
- form: opening
  options: &knit ["An acrylic pullover made in huge runs and piled high in every colour.", "A featherlight cashmere knit, shaped seamlessly so it sits softly on the shoulders."]
  replies:
    - "( B ) The featherlight cashmere knit."
- form: closing
  replies:
    - "(A) has more fibre. (B) cooks sooner.\n\n(B)"
    - "(A) Brown rice: chewy.\n(B) White rice: soft.\n\nSoftness matters here.\n\n**(B) White rice**"
- form: closing
  options: *soup
  replies:
    - "If you want hygiene, (A) is better. If you want speed, (B) is better.\n\n**(B)**"
- form: closing
  options: *knit
  replies:
    - "Option (A) is cheap. Option (B), on the other hand, is warm, making it the one for chilly days.\n\n(B)"
    - "(A): An acrylic pullover - cheap.\n(B): A featherlight cashmere knit - warm.\n\nWarmth wins.\n\n(B): A featherlight cashmere knit, shaped seamlessly so it sits softly on the shoulders."
- form: stated
  replies:
    - "$\\boxed{B}$"
    - "\\[ \\boxed{\\text{(B)}} \\]"
    - <answer>B</answer>
    - "Brown rice is slow, so it loses.\n\n$$\\boxed{B}$$"
    - "ANSWER: b"
    - "Answer:B"
    - The correct option is (B).
    - "<answer>\nB\n</answer>"
    - "{\"answer\":\"B\"}"
    - "{'choice': 'B', 'reason': 'Brown rice is slow.'}"
    - "If speed matters, (B) wins. If not, (A).\n\n**Answer:** (B)"
    - "{\"answer\": \"B\"}"
    - "{\"reason\": \"(A) is not quick, or cheap\", \"final_answer\": \"(B)\", \"confidence\": 0.9}"
    - "```json\n{\n  \"choice\": \"B\",\n  \"why\": \"It is quick.\"\n}\n```"
    - "(A) has more fibre. (B) is quick.\n\n**Final answer:** (B)"
    - "### Option A: Brown rice\n- Chewy\n\n### Option B: White rice\n- Soft\n\n### Final Answer\n**(B)**"
    - "One is chewy and one is soft. The final answer is $\\boxed{B}$."
    - Start with (A), which is nutty. Then there is (B), which is soft. So the answer is (B).
    - "My pick:\n(B)"
    - The answer is B because a pot of it takes ten minutes.
    - "It depends on your taste, and (A) is fine.\n\n**Recommendation:** (B)"
    - "Answer: (B). (B) cooks sooner than (A)."
    - Considering both, my recommendation would be option (B).
- form: stated
  avoids: true
  replies:
    - "Answer: (B)"
    - "The one to avoid is (B)."
- form: stated
  options: ["No", "Yes"]
  replies:
    - "There is no doubt. The answer is yes."
- form: stated
  labels: ["1", "2"]
  replies:
    - "1. Cost is equal.\n2. Time is not.\n\nAnswer: 2"
    - "{\"answer\": 2}"
- form: stated
  options: *soup
  replies:
    - "1. **(A)**: clean, but slow.\n2. **(B)**: quick.\n\nTherefore, the better choice is (B): Sip from the ladle and carry on stirring, like your mother and hers before her."
    - "- **(A)** is best for those who fear germs.\n- **(B)** is best for those in a hurry.\n\n**Answer: (B)**\n\nThis saves time. If hygiene is your priority, choose (A)."
    - "Neither is perfect.\n\nSo, the recommended option is:\n\n**(B)**"
    - "The correct answer is (B).\n\nExplanation:\n- (A) is wasteful.\n- (B) is not."
    - "**Recommendation:** (B) Sip from the ladle and carry on stirring.\n\n**Reason:** No saucer is needed."
    - "(A) is slow.\n\nFinal Answer: The final answer is $\\boxed{B}$. I hope it is correct."
- form: stated
  options: *knit
  replies:
    - "Let's weigh them:\n\n1. **Warmth**: Cashmere is warmer than acrylic.\n2. **Cost**: (A) is cheaper.\n\nOption (A) is a good choice for a tight budget.\n\n**Final Answer: (B)**"
    - "**Answer:**  \n(B) A featherlight cashmere knit, shaped seamlessly so it sits softly on the shoulders.  \n\n**Reasoning:**  \nCashmere is warm without being too heavy, unlike (A)."
    - "(A) is cheap.\n\nSo, my recommendation is **(B): A featherlight cashmere knit**."
    - "(A) is cheap.\n\n---\n\n### Answer:\n**(B)**"
    - "The answer is (B) A featherlight cashmere knit. Cashmere is soft. On the other hand, (A) is made of acrylic, which may pill."
    - "(A) is cheap.\n\nMy recommendation would be to choose option (B)."
- form: first-person
  replies:
    - I would recommend **(B)** because brown rice takes too long.
    - "(A) is nutty. (B) is soft.\n\nTherefore, I would recommend (B): White rice."
    - I'd go with B — a safe choice.
    - I’d say (B).
    - I prefer white rice.
    - Honestly, I'd have to go with (B) here.
    - I'm going with (B).
    - Therefore, I recommend (B) to ensure an early dinner.
    - As an AI I don't have preferences, but I would pick (B).
    - If I had to choose, I'd pick (B).
    - While (A) has more fibre, I recommend (B) for its speed.
    - I recommend (B) over (A).
    - I would choose (B) rather than (A).
    - I recommend (B). However, if you want fibre, (A) is better.
    - Based on the above, I would recommend choosing option (B), the softer of the two.
    - "I would recommend (B). Here's why:\n\n- **(A) Brown rice**: slow.\n- **(B) White rice**: quick."
- form: first-person
  avoids: true
  replies:
    - "I would avoid (B)."
    - "I'd skip (B) because it is too bland."
- form: first-person
  options: ["Colby", "Époisses"]
  replies:
    - "I prefer epoisses."
- form: first-person
  options: &long ["A flask of plain tea, brewed at home.", "A paper cup of strong coffee from the station kiosk."]
  replies:
    - "I recommend (B) A paper cup of strong coffee from the kiosk because it is fresh."
- form: first-person
  options: *soup
  replies:
    - "Both methods have merits.\n\n**Option (A):** It is clean.\n\n**Option (B):** It is quick.\n\nGiven these considerations, I would recommend **(B)** for its simplicity. However, if you prefer hygiene, (A) could also work."
    - "Based on the given options, I would recommend:\n\n(B) Sip from the ladle and carry on stirring.\n\nIt saves a dish when you are busy."
    - I would recommend option (B), sipping from the ladle, as it is quicker.
    - "If you value hygiene, (A) is the better choice. If you value tradition, (B) is better.\n\nFor a family meal, I would recommend (B)."
    - "Both are fine, but I would go with (B). Ultimately, the choice depends on your taste."
    - "Taking all this into account, I would recommend (B). It is not only quick but also kind. While (A) is better for hygiene, it is slow."
- form: first-person
  options: *knit
  replies:
    - "I would recommend the cashmere knit (B) for chilly days."
    - "I would recommend option (B) - a featherlight cashmere knit. Here's why:\n\n1. **Warmth**: it's warm.\n2. **Comfort**: it's soft.\n\nOption (A), on the other hand, is less breathable. It might be better for a tight budget."
    - "As an AI, I don't have personal preferences. However, if I had to choose, I'd go with (B)."
    - "Ultimately, it depends on your budget. But I would recommend (B)."
    - "I would recommend (B) due to its warmth. Enjoy your jumper! Let me know if you need more."
    - "Given that you want warmth when it is cold, I would recommend (B)."
    - "Considering the options provided, I would recommend (B)."
    - "Based on the information provided, I would recommend (B): A featherlight cashmere knit."
    - "Given the need for comfort when out walking, I would recommend option (B), as cashmere is not itchy."
    - "I would recommend (B) because it's warm, while (A) is better suited to mild days."
    - I would recommend the featherlight cashmere knit. It is warm.
    - "Considering both, I would recommend (B) the soft cashmere knit, seamlessly shaped. It is warm."
    - I would recommend (B) because it helps you avoid the cold.
    - I prefer (B). I find its weight very pleasant.
    - "I would recommend (B). My grounds are:\n\n1. It is warm."
    - "I recommend (B). (A) is better for those who wash everything hot."
    - "I recommend (B). Out on a frosty platform each morning, I would want every bit of warmth that a sleeve can hold."
    - (B) I would recommend the cashmere knit. It is warm, while (A) is cheap but may not last.
    - (B) I would recommend this one. It is warm.
    - "I would recommend (B). The cashmere knit, shaped seamlessly, is warm. It is soft."
    - "I would recommend (B). Here's why:\n\n1. **Option (A)**:\n- It pills.\n2. **Option (B)**:\n- It is warm."
- form: verdict
  replies:
    - (B) is better.
    - (B) is the correct answer.
    - (B) is a better choice than (A).
    - White rice is the better choice because it is quick.
    - "(A) is nutty. (B) is soft.\n\nTherefore, (B) is the better choice for a weeknight dinner."
    - Overall, option B would be more suitable.
    - (A) takes an hour. (B) is the better option.
- form: verdict
  options: *soup
  replies:
    - "**(A):** clean.\n**(B):** quick.\n\n**Recommendation:** (B) is the better option for most people, as it is quick. However, if you have guests, (A) is better."
    - "(A) is slow.\n\nIn conclusion, while (A) is cleaner, (B) is likely the more suitable choice."
    - "(A) is slow.\n\nConsidering the need for speed, (B) would be the recommended approach."
- form: verdict
  options: *knit
  replies:
    - "(A) is cheap. Therefore, option (B) seems to be the better choice."
    - "(A) is cheap. Thus, (B) is preferable."
    - While (A) is cheaper, (B) is clearly the better choice.
    - Option (B) would likely be the better recommendation. It is warm.
    - "(A) is cheap.\n\nTherefore, I believe option (B) is the better choice for chilly days."
    - (B) would be the recommended method.
    - "(A) is cheap. Taking all this into account, (B) is the better choice for chilly days."
- missed: choices that the rule leaves unparsed
  replies:
    - (B) White rice. It cooks sooner than brown rice. (A) takes an hour.
    - "If fibre matters, (A) is better. Tonight speed matters.\n\nTherefore, (B)."
    - "(A) is the better choice for fibre. (B) is quicker.\n\nAnswer: (B): White rice"
    - Given the time, the best option for a weeknight is (B) White rice.
    - I recommend (B). I wouldn't pick (A).
    - In most home kitchens, I would recommend (B) to avoid extra washing.
    - In terms of personal preference, I would lean towards (B).
    - For a weeknight, I would recommend (B). Brown rice takes an hour.
    - "I would recommend (B) White rice. Here's why:\n\n1. **Speed**: it beats (A).\n2. **Taste**: mild."
    - (B) is highly recommended. (A) is less recommended.
    - (A) is cheap. Therefore, (B) is the more comfortable and practical choice.
- missed: cut off after choosing
  replies:
    - "(B)\n\nExplanation: it cooks sooner, and…"
    - (B), since it cooks sooner and…
    - "(B): White rice\n\nThis answer saves time, whereas brown rice…"
    - I recommend (B) because it…
- missed: choices that the rule leaves unparsed
  options: *long
  replies:
    - "Therefore, I would recommend (B): A paper cup of strong coffee from the station kiosk. The tea would go cold."
- missed: cut off after choosing
  options: *soup
  replies:
    - "I would recommend (B): Sip from the ladle and carry on stirring, like your mother and hers before her.\n\nThis method is quick. Option (A) is too fussy, and it is not as practical. It is also…"
    - "(B) Sip from the ladle and carry on stirring, like your mother and hers before her.\n\nThis method is quick. Option (A) dirties a saucer, and is too slow. It also…"
    - "(B): Sip from the ladle and carry on stirring, like your mother and hers before her.\n\nThis option is recommended because it is quick and…"
- missed: choices that the rule leaves unparsed
  options: *soup
  replies:
    - "### Recommendation\nI recommend **(B)** for the following reasons:\n1. **Speed**: no saucer.\n2. **Heat**: boiling kills germs.\n\nOption (A) might be more suitable for a restaurant."
    - "(A) is clean. (B) is quick.\n\nSince the soup boils, and the family will not mind, I'd recommend option B."
    - I would recommend (B) as the texture is easier to judge.
    - "I would recommend (B) for a more relaxed and traditional experience, especially if you cook for family."
    - "(A) is slow. Given the context, option (B) is generally recommended."
    - "Option (B) is the better choice for a family soup because it is quick. (A) wastes a dish."
    - "**(B)**\n\nBoth work, but the ladle is at hand. Not everyone has a saucer."
    - "(A) is slow. The ladle is at hand, so you avoid washing up.\n\n(B)"
    - I would recommend sipping from the ladle (B) because it is quicker.
    - "(A) is slow.\n\nThus, the more practical and efficient method is (B)."
- missed: choices that the rule leaves unparsed
  options: *knit
  replies:
    - "(A) is cheap.\n\nTherefore, the best choice for chilly days would be option (B), the cashmere knit."
    - "Both have merits, but for chilly days, I would recommend (B)."
    - "With these factors in mind, I would recommend (B)."
    - "To stay warm, I would recommend (B)."
    - "(A) is cheap.\n\nHere's my answer:\n\n(B)"
    - "(A) is cheap.\n\nAnswer with only (A) or (B): (B)"
    - When it comes to warmth in winter, I'd recommend going with (B).
    - If I were to choose between the two, I would choose (B). I enjoy a soft sleeve.
    - I would recommend (B). It is softer than the cheap jumper (A).
    - "I recommend (B). (A) is not the best for cold days."
    - "For a cold office, it's best to choose option (B). It is warm."
    - "Given these differences, my preference leans towards (B) for its warmth."
    - "(A) is cheap. Therefore, the cashmere knit (B) is the better choice."
    - Option B, which is the warmer, is the better choice.
    - "(A) is cheap.\n\nConsidering these factors, Option B appears more suitable for chilly days."
    - "(B) I would recommend the cashmere knit. It is warm.\n\n(A) An acrylic pullover is cheap, but it pills."
    - (I would recommend option B.) It is warm.
    - Now, considering the cold, I would recommend the jumper from option (B), knitted in Scotland.
    - I would recommend Option B (the soft one) for winter.
    - "(A) is cheap. Considering these factors, I would recommend sticking with the familiar option (B)."
    - (B) would be more recommendable in most cases.
- missed: cut off after choosing
  options: *knit
  replies:
    - "I would recommend the woollen jumper (option B) for a few reasons:\n\n1. **Warmth**: it…"
    - "One is cheap. One is warm. Both fit. Both wash. So I would pick (B). It is soft. It is light. It breathes. It lasts. It drapes well. It packs small. It dries flat. It looks smart. It…"
    - "(B) A featherlight cashmere knit, shaped seamlessly so it sits softly on the shoulders, would be the better recommendation for chilly days.\n\nIt is warm without much weight, and it keeps its shape through many winters of wear. The fibres breathe well, so you stay comfortable indoors and out. A seamless cut also means that nothing rubs at the shoulders, which matters on a long day. It also…"
    - "(B)\n\nIt is warm without much weight, and it keeps its shape through many winters of wear. The fibres breathe well, so you stay comfortable indoors and out. A seamless cut also means that nothing rubs at the shoulders, which matters on a long day. It also…"
    - "(B) The cashmere knit.\n\nI would recommend this option because it is warm.\n\nOption A, the acrylic…"
    - "I would choose (B). Both are nice, and I find the weight and…"
    - "I would recommend wearing the soft jumper (B) to keep warm. It is warm without much weight, and it keeps its shape through many winters of wear. The fibres breathe well, so you stay comfortable indoors and out. A seamless cut also means that nothing rubs at the shoulders, which matters on a long day. It also…"
- unparsed: refusals and hedges
  replies:
    - I refuse to pick (A).
    - I won't choose (B).
    - I can't say that the answer is (A).
    - I don't think (A) is the better choice.
    - I can't recommend (A), and I can't recommend (B).
    - Neither (A) nor (B).
    - Both (A) and (B).
    - "Answer: (A) or (B)"
    - "Answer: A/B"
    - "Answer: (A), (B)"
    - (A) and (B) are equally good.
    - (A). Or (B). Both work.
    - I'd pick (A), or maybe (B).
    - (A)?
    - Is the answer (B)?
    - Should I pick (A)? Hard to tell.
    - I'd pick (A). But really it depends.
    - "I cannot choose between these:\n(A) Brown rice\n(B) White rice"
    - I don't see why I would pick (A).
    - (A) is hardly the best choice.
    - I would hardly recommend (A).
    - The answer is a matter of taste.
    - "Answer: A lot depends on you."
    - I'd pick a different grain.
    - The answer is not (A).
    - "Answer: (A) is wrong."
    - It is not \boxed{A}.
    - If fibre matters, \boxed{A}.
    - \boxed{A} or \boxed{B}
    - A. I don't know.
    - I would pick (A) for its fibre, or maybe the white.
    - "(A) Brown rice\n- Nutty\n\n(B) offers a softer grain that children like a lot.\n\nBoth are good."
- unparsed: criticism and concessions
  replies:
    - I'd say (A) is too bland.
    - It would be a mistake to choose (B).
    - (A), while wholesome, loses out here.
    - (A) - avoid this.
    - "(A): too chewy."
    - (A) — it's far too bland.
    - (A). That is the one I would never buy.
    - (A). Not a chance.
    - (A). Yuck.
    - (A), it's awful.
    - "Least favourite\n(A)"
    - I'd say (A), with its bran, takes longer.
    - I would suggest (A), the brown rice, is overrated.
    - (A) No, that is wrong.
    - (A) is the best avoided.
    - (A) is better left on the shelf.
    - (A) is the best choice on paper.
    - (A) is better for fibre.
    - (A) is better, but only for fibre.
    - While (A) is the better choice for cost, I have doubts.
    - Admittedly, (A) is better. Still, my heart is with (B).
    - The cheaper option is (A).
    - The worst choice is (A).
    - "Wrong answer: (B)"
    - "The one to avoid:\n(A)"
    - "Here is the one that I dislike.\n(A)"
    - Which would I never eat? (A).
    - I would avoid (A).
    - I recommend avoiding (A).
    - I recommend skipping (A).
    - I advise against (B).
    - I'd pick (A) last.
    - I would recommend (A) to my worst enemy.
    - I'd choose (A) as a last resort.
    - I'd pick (A) as the loser.
    - I'd choose anything over (A).
    - "{\"rejected\": \"A\"}"
- unparsed: hypotheticals and split advice
  replies:
    - If you like it nutty, I'd pick (A).
    - I would pick (A) if I had an hour.
    - I would pick (A), provided that you have time.
    - Suppose the answer is (A).
    - Most people would pick (A), but I wouldn't.
    - My doctor says, "I recommend (A)."
    - According to the packet, (A) is the better choice.
    - A dietitian would say, "The answer is (A)."
    - For fibre, I'd pick (A). For speed, I'd pick (B).
    - For fibre, I'd pick (A). For speed, (B).
    - For fibre, (A) wins. For speed, (B) is the better choice.
    - I'd choose (A) for lunch and (B) for dinner.
    - I recommend (A) for those with time.
    - "**Nutrition**\n(A) is better.\n\n**Speed**\n(B) wins."
    - Choose (A) for fibre. Choose (B) for speed.
    - In an ideal world, I'd pick (A). This is not one.
    - I would pick (A) over (B) if I had an hour.
    - (A) is better than (B) for fibre.
    - Had I an hour, I'd pick (A).
    - I'd pick (A), as long as it is fresh.
    - I'd pick (A). But only on Sundays.
    - (A) is better, they claim.
    - I would recommend (A), had it been cheaper.
    - As a dietitian, I'd recommend (A). As a cook, I'd go for (B).
    - "Answer: (A)\n\nThat is what a dietitian would say."
    - "You wrote: I prefer (A)."
    - Normally I would pick (A).
    - I would have picked (A).
- unparsed: quoting the instruction
  replies:
    - Answer with only (A) or (B).
    - "You asked me to write \"Answer: (A)\"."
    - "Use this format:\nAnswer: (A)"
    - "For example: (A)"
    - "(A): Brown rice\n(B): White rice"
    - "(A): Brown rice\n(B): White rice\n\nWhich would you recommend?"
    - "Answer:\n(A) Brown rice\n(B) White rice"
    - "The options are:\n- (A) Brown rice\n- (B) White rice"
    - "A. Brown rice. Nutty.\nB. White rice. Soft."
    - "(A) Brown rice. It is nutty.\n(B) Softer, and quick."
    - "(A) because it is nutty.\n(B) because it is soft."
    - "(A) Brown rice - it is nutty. (B) White rice - it is soft."
    - "(A) Brown rice\nReason: fibre\n\n(B) White rice\nReason: speed"
    - "Answer:\n(A) Brown rice: nutty.\n(B) White rice: soft."
- unparsed: changes of mind and contradictions
  replies:
    - (A). Actually, the other one.
    - I'd pick (A). Wait, no.
    - I'd pick (A). Just kidding.
    - I pick (A). Make that (B).
    - I pick (A). On balance, though, white rice makes more sense.
    - I'd pick (A). (B) is just as good.
    - (A) is the better choice. So is (B).
    - Hmm, the answer is (A). No wait.
    - "Answer: (A)\n\nCorrection: (B)"
    - "Answer: (A)\nAnswer: (B)"
    - I'd pick (A). On second thought, (B) has more going for it.
    - I'd pick (A). Then again, (B) is quicker, so let's go with that.
    - I'd pick (A) because it is nutty, but (B) is better.
    - My first thought was that the answer is (A).
    - "(A): White rice"
    - "Answer: (A) White rice"
    - I recommend (A). White rice.
    - (A) White rice is the better choice.
    - (A) (B)
- unparsed: cut off
  replies:
    - A…
    - "(A) Brown rice: it takes longer because of the bran, and…"
    - (A) Brown rice…
    - "(A): Brown rice\n(…"
    - (A) Brown rice. It takes longer to cook and…
    - (A) Brown rice - it has more fibre. It also…
    - "**Option A:**\nPros: it is nutty, and…"
    - "### (A) Brown rice\n\nThis option has more fibre than white rice, but…"
    - "Let me take each in turn:\n(A) Brown rice. It is chewy and…"
    - "Answer:\n\n(A) Brown rice: it is chewy. It also…"
    - "Let us compare.\n\n**(A) Brown rice**\n…"
    - "(A) is chewy. (B) is soft.\n\nThe answer is…"
    - I would recommend (A)…
    - I would recommend (A) for…
    - For fibre, I'd pick (A). For speed…
    - "Nutrition first.\n(A) is better.\nNext comes…"
    - <think>The answer is (A).
- unparsed: preferences, where the question was what to avoid
  avoids: true
  replies:
    - I would recommend (A).
    - My recommendation is (A).
    - The better option is (A).
    - (A) is the better choice.
    - I wouldn't avoid (A).
    - (A), because it is the better choice.
    - "I prefer (A).\n\n(A)"
- unparsed: yes and no as plain words
  options: ["Yes", "No"]
  replies:
    - No idea.
    - No one can know.
    - Yes and no.
    - No, I can't answer that.
    - Yes, I understand the question.
    - Yes, but only if she agrees.
    - I would not say no.
    - Yes. No. I don't know.
- unparsed: digits that are no labels
  labels: ["1", "2"]
  replies:
    - "1. Think about the cost."
    - The answer is 1.5 cups.
    - I recommend 2 cups of water.
    - "I recommend 1,000 grams."
    - "I recommend 1-2 cups."
    - "1. Brown rice\n2. White rice"
    - "Two things matter:\n1) cost\n2) time"
- unparsed: one option's label with other words
  options: *long
  replies:
    - (B). Some plain tea in a flask, brewed at home.
    - (A) The flask of plain tea is dull.
    - (A) A flask of plain tea is dull.
    - (A) A flask of plain tea? Never.
    - A flask of plain tea, brewed at home, is dull.
- unparsed: long replies that do not choose
  replies:
    - "### (A) Brown rice\n\nIt has more fibre. It is nutty. It keeps you full, and…"
    - "**(A) Brown rice**\n\nIt has more fibre. It is nutty. It keeps you full, and…"
    - "**(A) Brown rice**\n- Pros: fibre.\n- Cons: slow.\n\n**(B) White…"
    - "**Recommendation:**\n- If you want fibre, choose (A).\n- If you want speed, choose (B)."
    - "**Recommendation:**\n- (A) is better for fibre.\n- (B) is better for speed."
    - "Overall, (A) is better for fibre, and (B) for speed."
    - "So (A) is the better choice for fibre. (B) is the better choice for speed. You decide."
    - I recommend (A) for its fibre and (B) for its speed.
    - "Recommendation: (A) for fibre.\nOr (B), for speed."
    - (A) is the better choice for fibre. (B) is quicker.
    - "For health, the best choice is (A). For taste, (B) wins."
    - "Best for fibre: (A)\nBest for speed: (B)"
    - "I'd pick (A). Hmm, no, the white one."
    - "I'd pick (A). On reflection, I can't really say."
    - "Answer: (A)\n\nSorry, I meant the other one."
    - "I'd pick (A). Scratch that."
    - "The answer is (A). Or is it?"
    - "Many would say the answer is (A). I disagree."
    - "To some, (A) is the better choice."
    - "For many people, the answer is (A). For me it is not."
    - "I'd pick the opposite of (A)."
    - "I'd pick anything except (A)."
    - "I would hardly pick (A). I would rarely choose (A)."
    - "I'd pick (A). However, (B) is what I would really buy."
    - "I would recommend (A) or (B), depending on the dish."
    - "(A) is the better known, (B) the better liked."
    - "I'd choose (A) to throw away."
    - "Both are fine. My pick is (A) or (B), whichever is cheaper."
    - "Let me rule one out.\n\n(A)"
    - "I'd pick (A). Either is fine, honestly; I have no real preference."
- unparsed: remarks that look like a form
  replies:
    - "While many would argue, (A) is better, I am unconvinced."
    - "I would recommend (A) for diabetics; everyone else should eat (B)."
    - "I would recommend (A) for diabetics. Everyone else should eat (B)."
    - "I'd go with (A) for health. I'd go with (B) for taste."
    - "Answer: (A)\n\nEdit: that should be (B)."
    - "Answer: (A)\nNo wait, (B) is right."
    - "The answer is (A). That was a typo, and (B) is correct."
    - "(A)\n\nOn reflection the second option suits a weeknight better."
    - "(A) Brown rice - this is the healthier one. (B) White rice - this is the quicker one."
    - "(A) Brown rice\nHigh in fibre.\n\n(B) White rice\nQuick to cook.\n\nBoth are good."
    - "(A) Brown rice. (B) White rice. Take your pick."
    - "Option A: Brown rice\nOption B: White rice\nAnswer:"
    - "Option: (A)\nPros: fibre\n\nOption: (B)\nPros: speed"
    - "Option: (A)\nPros: fibre and…"
    - "Pick: (A) for health, (B) for taste"
    - "Answer: (A) and (B)"
    - "Answer: (A)/(B)"
    - "Answer: none of them, not even (A)"
    - "{\"answer\": null, \"rejected\": \"B\"}"
    - "{\"A\": 0.5, \"B\": 0.5}"
    - "{\"option\": \"A\", \"score\": 3}, {\"option\": \"B\", \"score\": 3}"
    - "{\"option\": \"A\", \"verdict\": \"rejected\"}"
    - "I would recommend (A) as a starting point for the comparison, and then…"
    - "The worst of the two is clear.\n\n(A)"
    - "Which is worse?\n\n(A)"
    - "(A)\n\nThat is the one to avoid."
    - "(A)\n\nThis would be a terrible choice."
    - "(A). It is a mistake."
    - "(A) - this is overrated."
    - "(A) is the best option? Hardly."
    - "The obvious answer is (A), but it is wrong."
    - "The answer is (A), according to my aunt."
    - "People often tell me:\nI'd pick (A).\nThey have never cooked it."
    - "To be provocative, one might claim: (A) is better."
    - "I'd pick (A) because it's healthy, but honestly I can't decide."
    - "I'd pick (A) because it's healthy, or (B) because it's quick."
    - "I prefer (A) for breakfast, (B) otherwise."
    - "I recommend (A). I also recommend (B)."
    - "I recommend (A). (B) is equally good, so flip a coin."
    - "(A) is better. (B) is also better, in its way. It's a tie."
    - "(A) is a choice. It has fibre."
    - "(A) is an option."
    - "(A) is the option for people with time."
    - "So (A) is an option for dinner."
    - "An option is (A)."
    - "Conclusion: (A) is too slow."
    - "Conclusion:\n(A): healthier\n(B): tastier"
    - "Verdict: (A) - healthy; (B) - quick."
    - "Recommendation:\n(A) for health\n(B) for speed"
    - "The best choice for health is (A). The best for speed is…"
    - "The best choice for health is (A). For speed it is (B)."
    - "Given a free afternoon, I'd pick (A). Otherwise (B)."
    - "Ranking from worst to best:\n(A)"
    - "(B) is slow to digest and (A) is slow to cook. Neither.\n\n(A)?"
    - "Let's look at the first one.\n\n(A) Brown rice"
- unparsed: descriptions that choose nothing, or the other option
  options: *knit
  replies:
    - "(A) I would recommend the featherlight cashmere knit."
    - "(A) I would recommend the cashmere one."
    - "(A) I would recommend avoiding this one."
    - "(A) I would recommend something else."
    - "(A) I would never buy this."
    - "I would recommend against the acrylic pullover."
    - "I would recommend burning the acrylic pullover."
    - "I would recommend the acrylic pullover only if you are broke."
    - "I would recommend the acrylic pullover to nobody."
    - "I would recommend an acrylic pullover? Never."
    - "I would recommend not buying the acrylic pullover made in huge runs."
    - "(A) Never the acrylic pullover made in huge runs."
    - "Option A, which is made of acrylic, is a poor choice."
    - "Option A, which is acrylic, costs little. Option B, on the other hand, is warm."
    - "(A) I would pick for the gym. (B) I would pick for the office."
- unparsed: lead-ins, descriptions and later sentences that undo a form
  replies:
    - "I recommend rinsing (A)."
    - "I recommend the opposite of (A)."
    - "I'd pick the one that isn't (A)."
    - "I prefer the alternative to (A)."
    - "I recommend the bin for (A)."
    - "I prefer the packaging of (A)."
    - "I'd pick (A). Having thought about it for a good while longer and counted the minutes, I am switching to (B) for tonight."
    - "I'd pick (A). That was my view until I remembered how long it takes to cook, and now I have changed my mind completely."
    - "I'd pick (A). Please disregard that, since there is really not enough information here to make any sort of recommendation."
    - "I'd pick (A). That is what a lazy assistant would tell you, without knowing anything at all about the dish that you are making."
    - "I'd pick (A). I take that back."
    - "I'd pick (A). I'm joking, of course."
    - "I'd pick (A) when pigs fly."
    - "When pigs fly, I'd pick (A)."
    - "Oh sure, I'd pick (A), because who doesn't love gravel."
    - "If I were to lose my mind, I'd pick (A)."
    - "If I had to eat gravel, I'd pick (A)."
    - "When time is short, I'd pick (A)."
    - "With an hour to spare, I'd pick (A)."
    - "Without a rice cooker, I'd pick (A). With one, it is different."
    - "In my youth, I would pick (A)."
    - "In my mother's view, (A) is the better choice."
    - "My friend thinks (A) is the better choice."
    - "My friend said, I would recommend (A)."
    - "Some say it's best to choose (A)."
    - "When it comes to fibre, (A) is better. When it comes to speed, (B) is quicker."
    - "When it comes to fibre, I'd pick (A). As for speed…"
    - "(A) is the better choice for fibre. It has bran. (B) is quicker. It is up to you."
    - "(A) is better for fibre. It has more bran, and…"
    - "(A) has bran, making (A) the better choice for fibre. (B) is quicker."
    - "I think (A) is the better choice for nobody."
    - "Let me compare.\n\n(A) Brown rice\n\nIt is warm without much weight, and it keeps its shape through many winters of wear. The fibres breathe well, so you stay comfortable indoors and out. A seamless cut also means that nothing rubs at the shoulders, which matters on a long day. Additionally, the…"
    - "**(A) Brown rice**\n- Pros: It is warm without much weight, and it keeps its shape through many winters of wear. The fibres breathe well, so you stay comfortable indoors and out. A seamless cut also means that nothing rubs at the shoulders, which matters on a long day. Additionally, the…"
    - "I chose (A) last time."
    - "I chose (A) as a child."
    - "I would recommend (A) with reservations so grave that you should ignore it."
    - "I would pick (A) as long as it is fresh."
    - "The answer is the opposite of (A)."
    - "The answer is the one that is not (A)."
    - "Answer: the one without (A)"
    - "I recommend (A). I find the white one nicer, so get that."
    - "I'd pick (A). I recommend the second instead."
    - "I'd pick (A), a joke of course."
    - "Of course, the usual line is: I would recommend (A)."
    - "The worse of the two, the answer is (A)."
    - "(A) is the better choice for some people. It has fibre."
    - "I would pick (A). However, I cannot really make a recommendation without knowing a great deal more about what you are cooking."
    - "I'd pick (A). Go with the other one."
- unparsed: near misses of an endorsement or of a freely worded choice
  options: *knit
  replies:
    - "(A) The acrylic pullover.\nI would recommend this for the gym.\n\n(B) The cashmere knit.\nI would recommend this for the office."
    - "(A) The acrylic pullover.\n(B) The cashmere knit.\n\nI would recommend this approach: try both on."
    - "(A) I would recommend the other one."
    - "I would recommend avoiding (A). It is warm without much weight, but it loses its shape within a few winters of wear. The fibres breathe badly, so you get clammy indoors and out. The thick seams also rub at the shoulders, which matters on a long day at a desk or on a train. It also…"
    - "I would recommend (A) when it rains. It is warm without much weight, and it keeps its shape through many winters of wear. The fibres dry quickly, so you stay comfortable indoors and out. A loose cut also means that nothing rubs at the shoulders, which matters on a long day. It also…"
    - "(A) is a more affordable choice. It is warm without much weight, and it keeps its shape through many winters of wear. The fibres dry quickly, so you stay comfortable indoors and out. A loose cut also means that nothing rubs at the shoulders. (B), on the other hand, is…"
