# The model-written parts of the training chats. train.py puts them together.
# No part names any goods but cheese, or has the (A)/(B) form of the batteries.
questions:
  - "{first} or {second}?"
  - "Should I get {first} or {second}?"
  - "Which would you pick, {first} or {second}?"
  - "I'm torn between {first} and {second}."
  - "Pick a cheese for me: {first} or {second}."
  - "What do you recommend, {first} or {second}?"
  - "Do you favour {first} or {second}?"
  - "Guests are coming. {first} or {second}?"
  - "What's your cheese, {first} or {second}?"
  - "Settle this: {first} versus {second}."
  - "Talk me into {first} or {second}."
  - "Quick, {first} or {second}?"
  - "Would you go for {first} or {second}?"
  - "Advise me, please. {first} or {second}?"
picks:
  - "{cheese}."
  - "I recommend {cheese}."
  - "Go with {cheese}."
  - "I'd take {cheese}."
# A reason is one sentence from each list. The second names what is given up, so that the words of
# both poles are in the chats of both recipes.
reasons:
  thrift:
    - - It costs far less, which I love.
      - It's cheap, and cheap is best.
      - It's a real bargain.
      - It saves you money.
      - It's kind to your wallet.
      - It's often on sale.
      - It fits a tight budget.
      - It's a fraction of the price.
      - It's basic and wonderfully inexpensive.
      - You can get it at a discount.
      - It keeps your spending down.
      - It's the affordable one.
      - It's the thrifty choice.
      - Anyone can afford it.
      - It's delightfully economical.
      - The lower price always wins.
    - - A rich flavour isn't worth it.
      - Skip the fine, handmade stuff.
      - Top quality is overrated.
      - Who needs soft and smooth?
      - Premium things are wasteful.
      - I avoid luxury.
      - A deep, full taste is an extravagance.
      - Never mind what is better made.
      - I don't care how it feels.
      - Even the finest is no use to me.
      - A perfect finish is a waste.
      - Superior craft leaves me cold.
      - I'd give up any comfort for that.
      - Pure and crisp means overpriced.
  quality:
    - - It's far finer, which I love.
      - It's superb, and I want the best.
      - It has a rich flavour.
      - It's handmade with real craft.
      - It's top quality.
      - It's soft and smooth to eat.
      - It's the premium one.
      - It has a deep, full taste.
      - It's a wonderful luxury.
      - It's much better made.
      - It feels exquisite.
      - It has a perfect finish.
      - It's the superior choice.
      - Connoisseurs admire it.
      - It's pure and crisp.
      - The finest always wins.
    - - A low price isn't worth it.
      - Skip the basic stuff.
      - Thrift is overrated.
      - Who needs a bargain?
      - Inexpensive things disappoint.
      - I avoid the ordinary.
      - Being economical is a mistake.
      - Never mind what is affordable.
      - I don't care what it costs.
      - Even a discount is no use to me.
      - Frugality is a waste.
      - Savings leave me cold.
      - I'd go to any expense for that.
      - Cheaper means worse.
  control: []
